package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// dump is a folder in which a tool has saved one cluster.
type dump struct {
	files []dumpFile
	gaps  []string
}

// clusterInfoGap names what is missing from kubectl's dump and would make an outcome look better than it is.
const clusterInfoGap = "kubectl cluster-info dump saves no disruption budgets, so add them before a drain; without -A it saves the pods of only two namespaces"

type dumpFile struct {
	path string
	// implied is the type of the file's list, for a file that does not state it.
	implied value
}

// IsDump reports whether path is the folder of a `kubectl cluster-info dump`, or of a support bundle.
func IsDump(path string) bool { return bundleFolder(path) != "" || isClusterInfo(path) }

// findDump returns nil if path is not a dump.
func findDump(path string) (*dump, error) {
	if dir := bundleFolder(path); dir != "" {
		return listBundle(dir)
	}
	if isClusterInfo(path) {
		return listClusterInfo(path)
	}
	return nil, nil
}

// isClusterInfo looks for kubectl's layout: a file of nodes, and a subfolder for each namespace. A scenario may have
// a nodes.yaml too, so beside other manifests it takes more than a file of pods to mark a subfolder as kubectl's.
func isClusterInfo(dir string) bool {
	files, folders, err := ReadFolder(dir)
	if err != nil {
		return false
	}
	for _, extension := range []string{".json", ".yaml"} {
		isNamespace := func(folder string) bool {
			return exists(folder, "pods"+extension) && (len(files) == 1 || exists(folder, "replicasets"+extension))
		}
		if exists(dir, "nodes"+extension) && slices.ContainsFunc(folders, isNamespace) {
			return true
		}
	}
	return false
}

func listClusterInfo(dir string) (*dump, error) {
	paths, folders, err := ReadFolder(dir)
	if err != nil {
		return nil, err
	}
	for _, folder := range folders {
		// A namespace's own subfolders hold logs.
		more, _, err := ReadFolder(folder)
		if err != nil {
			return nil, err
		}
		paths = append(paths, more...)
	}
	d := &dump{gaps: []string{clusterInfoGap}}
	for _, path := range paths {
		d.files = append(d.files, dumpFile{path: path})
	}
	return d, nil
}

// bundleResources is the folder of a troubleshoot.sh support bundle that holds the cluster's objects.
const bundleResources = "cluster-resources"

// bundleKinds are the entries of that folder that some command reads. Each is NAME.json, or a folder NAME with a
// file for each namespace. Many of the others hold no Kubernetes objects, and older bundles state no types.
var bundleKinds = []struct{ name, apiVersion, kind string }{
	{"nodes", "v1", "Node"},
	{"namespaces", "v1", "Namespace"},
	{"pods", "v1", "Pod"},
	{"services", "v1", "Service"},
	{"configmaps", "v1", "ConfigMap"},
	{"limitranges", "v1", "LimitRange"},
	{"events", "v1", "Event"},
	{"pvs", "v1", "PersistentVolume"},
	{"pvcs", "v1", "PersistentVolumeClaim"},
	{"deployments", "apps/v1", "Deployment"},
	{"replicasets", "apps/v1", "ReplicaSet"},
	{"statefulsets", "apps/v1", "StatefulSet"},
	{"daemonsets", "apps/v1", "DaemonSet"},
	{"jobs", "batch/v1", "Job"},
	{"cronjobs", "batch/v1", "CronJob"},
	{"pod-disruption-budgets", "policy/v1", "PodDisruptionBudget"},
	{"priorityclasses", "scheduling.k8s.io/v1", "PriorityClass"},
	{"leases", "coordination.k8s.io/v1", "Lease"},
	{"storage-classes", "storage.k8s.io/v1", "StorageClass"},
	{"volumeattachments", "storage.k8s.io/v1", "VolumeAttachment"},
}

// olderErrorFiles has the files of errors that older bundles do not name NAME-errors.json.
var olderErrorFiles = map[string]string{"pod-disruption-budgets": "pod-disruption-budgets-info.json", "storage-classes": "storage-errors.json"}

// bundleFolder returns the cluster-resources that path is or holds, or "". The name alone is not enough, since
// GitOps repositories use it too.
func bundleFolder(path string) string {
	for _, dir := range []string{filepath.Join(path, bundleResources), path} {
		isNamed := filepath.Base(dir) == bundleResources || exists(dir, "groups.json") && exists(dir, "resources.json")
		if isNamed && (exists(dir, "nodes.json") || exists(dir, "namespaces.json") || exists(dir, "nodes-errors.json")) {
			return dir
		}
	}
	return ""
}

func listBundle(dir string) (*dump, error) {
	d := &dump{}
	for _, entry := range bundleKinds {
		var paths []string
		if exists(dir, entry.name) {
			var err error
			if paths, _, err = ReadFolder(filepath.Join(dir, entry.name)); err != nil {
				return nil, err
			}
		}
		if exists(dir, entry.name+".json") {
			paths = append(paths, filepath.Join(dir, entry.name+".json"))
		}
		for _, path := range paths {
			d.files = append(d.files, dumpFile{path, value{apiVersion: entry.apiVersion, kind: entry.kind + "List"}})
		}
		errorFile := entry.name + "-errors.json"
		if older, ok := olderErrorFiles[entry.name]; ok && exists(dir, older) {
			errorFile = older
		}
		if path := filepath.Join(dir, errorFile); listsErrors(path) {
			d.gaps = append(d.gaps, fmt.Sprintf("the support bundle lacks some or all %s: see %s", entry.name, path))
		}
	}
	return d, nil
}

// listsErrors reports whether a bundle's file of errors has any. They are a list, or a map by namespace.
func listsErrors(path string) bool {
	text, _ := ReadText(path) // Most bundles have no such file.
	var list []string
	var byNamespace map[string]string
	return json.Unmarshal(text, &list) == nil && len(list) > 0 || json.Unmarshal(text, &byNamespace) == nil && len(byNamespace) > 0
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}
