//go:build unix

package main

import (
	_ "embed"
	"fmt"
	"io"
	"strings"
	"text/template"
)

// Each node runs two DaemonSet pods and one StatefulSet pod with a zonal volume. The rest belong to
// Deployments, each with a Service, a budget and two old ReplicaSets.
const (
	podsPerNode        = 20
	minNodes           = 3
	statefulSetSize    = 5
	deploymentSize     = 10
	workloadsPerTenant = 20
)

var daemonSets = []string{"kube-proxy", "node-agent"}

//go:embed objects.yaml.tmpl
var objectTemplates string

// object is what the templates are filled from.
type object struct {
	Kind, Namespace, Name string
	// App is the workload's name, and Hash its revision.
	App, Hash      string
	Replicas       int
	Owner          *object
	Node, Zone     string
	Claim, Version string
}

// UID is the same each time it is asked for.
func (o object) UID() string { return strings.ToLower(o.Kind) + "-" + o.Namespace + "-" + o.Name }

type snapshotWriter struct {
	w         io.Writer
	templates *template.Template
	nodes     int
	// placed counts the pods that have been dealt out to the nodes in turn.
	placed int
	err    error
}

// writeSnapshot writes what `kubectl get -A -o yaml --show-managed-fields` would.
func writeSnapshot(w io.Writer, nodes int) error {
	s := &snapshotWriter{w: w, nodes: nodes, templates: template.New("")}
	s.templates.Funcs(template.FuncMap{"indented": s.indented})
	if _, err := s.templates.Parse(objectTemplates); err != nil {
		return err
	}
	s.write(object{Kind: "List"})
	for i := range nodes {
		s.write(s.onNode(object{Kind: "Node", Name: nodeName(i)}, i))
	}
	for _, name := range daemonSets {
		set := object{Kind: "DaemonSet", Namespace: "kube-system", Name: name, App: name, Hash: "6f7d8c9b5", Replicas: nodes, Version: "3"}
		s.write(set)
		s.writePods(set)
	}
	for i := 0; s.placed < nodes*podsPerNode; i++ {
		workload := object{Namespace: fmt.Sprint("tenant-", i/workloadsPerTenant), Version: "3"}
		if left := nodes*(len(daemonSets)+1) - s.placed; left > 0 {
			workload.Name, workload.Replicas = fmt.Sprint("store-", i), min(left, statefulSetSize)
			s.writeStatefulSet(workload)
		} else {
			workload.Name, workload.Replicas = fmt.Sprint("service-", i), min(nodes*podsPerNode-s.placed, deploymentSize)
			s.writeDeployment(workload)
		}
	}
	s.write(object{Kind: "End"})
	return s.err
}

func nodeName(i int) string { return fmt.Sprintf("node-%04d.compute.internal", i) }

func (s *snapshotWriter) onNode(o object, i int) object {
	o.Node, o.Zone = nodeName(i), fmt.Sprint("zone-", i%3)
	return o
}

func (s *snapshotWriter) writeStatefulSet(set object) {
	set.Kind, set.App, set.Hash = "StatefulSet", set.Name, set.Name+"-7c9f6b5d4"
	s.write(set)
	s.writePods(set)
}

func (s *snapshotWriter) writeDeployment(deployment object) {
	deployment.App = deployment.Name
	for _, deployment.Kind = range []string{"Service", "PodDisruptionBudget", "Deployment"} {
		s.write(deployment)
	}
	set := deployment
	set.Kind, set.Owner, set.Replicas = "ReplicaSet", &deployment, 0
	for _, set.Version = range []string{"1", "2", deployment.Version} {
		set.Hash = "5d4f8b7c" + set.Version
		set.Name = deployment.Name + "-" + set.Hash
		if set.Version == deployment.Version {
			set.Replicas = deployment.Replicas
		}
		s.write(set)
	}
	s.writePods(set)
}

func (s *snapshotWriter) writePods(owner object) {
	for i := range owner.Replicas {
		pod := s.onNode(owner, s.placed%s.nodes)
		s.placed++
		pod.Kind, pod.Name, pod.Owner = "Pod", fmt.Sprint(owner.Name, "-", i), &owner
		if owner.Kind == "StatefulSet" {
			pod.Claim = "data-" + pod.Name
			claim := object{Kind: "PersistentVolumeClaim", Namespace: pod.Namespace, Name: pod.Claim}
			s.write(claim)
			s.write(object{Kind: "PersistentVolume", Name: "pvc-" + pod.Claim, Zone: pod.Zone, Owner: &claim})
		}
		s.write(pod)
	}
}

func (s *snapshotWriter) write(o object) {
	if s.err == nil {
		s.err = s.templates.ExecuteTemplate(s.w, o.Kind, o)
	}
}

// indented returns another template's text, with each line on a new line and that far in.
func (s *snapshotWriter) indented(spaces int, name string, o object) (string, error) {
	var text strings.Builder
	err := s.templates.ExecuteTemplate(&text, name, o)
	margin := "\n" + strings.Repeat(" ", spaces)
	return margin + strings.ReplaceAll(strings.TrimSpace(text.String()), "\n", margin), err
}
