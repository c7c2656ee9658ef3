package input

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// chartConfigPath is where the chart mounts the config.
const chartConfigPath = "/etc/evenkeel/config.yaml"

// swappedAnnotation is on the static pod in which hack/default-scheduler.sh has put Evenkeel.
const swappedAnnotation = "evenkeel.dev/installed"

// An install is one Evenkeel scheduler in a cluster, with all its replicas.
type install struct {
	// name reads like "Deployment evenkeel-system/evenkeel".
	name, namespace string
	// configMap and key say where its config is. Both are empty if it has none, or if unreadable says why it is out of reach.
	configMap, key string
	unreadable     error
	// standIn is true if the stock scheduler runs in its place, as docs/way-back.md has it.
	standIn bool
	// scaledDown is true if it has no replicas, and ready if one of them is ready.
	scaledDown, ready bool
}

// findInstalls goes by the Deployments, and by the pods of those that were not read or that have none.
func findInstalls(cluster *snapshot.Cluster) (installs []install) {
	seen := sets.New[string]()
	for _, d := range cluster.Deployments {
		template := &d.Spec.Template
		if container := schedulerContainer(&template.ObjectMeta, &template.Spec); container != nil {
			i := install{
				name: "Deployment " + d.Namespace + "/" + d.Name, namespace: d.Namespace,
				standIn:    programOf(container) == "kube-scheduler" && !hasOurImage(container),
				scaledDown: ptr.Deref(d.Spec.Replicas, 1) == 0, ready: d.Status.ReadyReplicas > 0,
			}
			if file := configFlagOf(container); file != "" {
				i.configMap, i.key, i.unreadable = locate(file, container, &template.Spec)
			}
			installs = append(installs, i)
			seen.Insert(i.name)
		}
	}
	for _, pod := range cluster.Pods {
		if i, ok := installOf(pod); ok && !seen.Has(i.name) {
			installs = append(installs, i)
			seen.Insert(i.name)
		}
	}
	return installs
}

// installOf knows only the chart's pods and the swapped static pod. A snapshot keeps no pod's command, so others
// cannot be told from a pod that runs the CLI.
func installOf(pod *v1.Pod) (i install, ok bool) {
	container := schedulerContainer(&pod.ObjectMeta, &pod.Spec)
	switch {
	case !snapshot.IsActive(pod):
	case snapshot.IsStatic(pod) && (container != nil || metav1.HasAnnotation(pod.ObjectMeta, swappedAnnotation)):
		name := strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)
		return install{name: "the static pod " + pod.Namespace + "/" + name, unreadable: errors.New("its config is a file on the node")}, true
	case container != nil && hasChartLabels(&pod.ObjectMeta):
		i = install{name: "Pod " + pod.Namespace + "/" + pod.Name, namespace: pod.Namespace, ready: podutil.IsPodReady(pod)}
		if deployment := workload.DeploymentOf(pod); deployment != "" {
			i.name = "Deployment " + pod.Namespace + "/" + deployment
		}
		i.configMap, i.key, i.unreadable = locate(chartConfigPath, container, &pod.Spec)
		return i, true
	}
	return install{}, false
}

func hasChartLabels(meta *metav1.ObjectMeta) bool {
	return meta.Labels["app.kubernetes.io/name"] == "evenkeel" && meta.Labels["app.kubernetes.io/component"] == "scheduler"
}

// schedulerContainer returns the container that runs Evenkeel or is meant to, or nil.
func schedulerContainer(meta *metav1.ObjectMeta, spec *v1.PodSpec) *v1.Container {
	for i := range spec.Containers {
		c := &spec.Containers[i]
		// The image starts the scheduler by default, and has it under the name kube-scheduler too.
		if program := programOf(c); program == "evenkeel-scheduler" || (program == "" || program == "kube-scheduler") && hasOurImage(c) ||
			c.Name == "scheduler" && hasChartLabels(meta) {
			return c
		}
	}
	return nil
}

func programOf(c *v1.Container) string {
	if len(c.Command) == 0 {
		return ""
	}
	return path.Base(c.Command[0])
}

func hasOurImage(c *v1.Container) bool {
	name := c.Image[strings.LastIndex(c.Image, "/")+1:]
	if end := strings.IndexAny(name, ":@"); end >= 0 {
		name = name[:end]
	}
	return name == "evenkeel" || name == "evenkeel-scheduler"
}

// configFlagOf returns the last --config of the container's command line.
func configFlagOf(c *v1.Container) (file string) {
	words := slices.Concat(c.Command, c.Args)
	for i, word := range words {
		if value, ok := strings.CutPrefix(word, "--config="); ok {
			file = value
		} else if word == "--config" && i+1 < len(words) {
			file = words[i+1]
		}
	}
	return file
}

// locate returns the ConfigMap and the key from which a container gets a file.
func locate(file string, c *v1.Container, spec *v1.PodSpec) (configMap, key string, err error) {
	if !path.IsAbs(file) {
		file = path.Join("/", c.WorkingDir, file)
	}
	var innermost v1.VolumeMount
	var inVolume string
	for _, mount := range c.VolumeMounts {
		rest, under := strings.CutPrefix(path.Clean(file)+"/", path.Clean(mount.MountPath)+"/")
		if under && len(mount.MountPath) > len(innermost.MountPath) {
			innermost, inVolume = mount, path.Join(mount.SubPath, rest)
		}
	}
	var sources []v1.ConfigMapProjection
	for _, volume := range spec.Volumes {
		switch {
		case volume.Name != innermost.Name:
		case volume.ConfigMap != nil:
			sources = append(sources, v1.ConfigMapProjection{LocalObjectReference: volume.ConfigMap.LocalObjectReference, Items: volume.ConfigMap.Items})
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.ConfigMap != nil {
					sources = append(sources, *source.ConfigMap)
				}
			}
		}
	}
	for _, source := range sources {
		if at := slices.IndexFunc(source.Items, func(item v1.KeyToPath) bool { return path.Clean(item.Path) == inVolume }); at >= 0 {
			return source.Name, source.Items[at].Key, nil
		}
		if len(source.Items) == 0 {
			configMap = cmp.Or(configMap, source.Name)
		}
	}
	if configMap == "" {
		return "", "", fmt.Errorf("its config, %s, does not come from a ConfigMap", file)
	}
	return configMap, inVolume, nil
}
