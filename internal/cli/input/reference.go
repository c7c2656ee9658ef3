package input

import (
	"fmt"
	"slices"
	"strings"
)

// Reference names a pod or a workload.
type Reference struct {
	// Kind is as in a manifest, such as "Deployment". It is empty if the argument names none.
	Kind string
	// Namespace is empty if neither the argument nor the flag names one.
	Namespace string
	Name      string
}

// String reads like "Deployment shop/web".
func (r Reference) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

var referenceKinds = []struct{ kind, short, group string }{
	{"Pod", "po", ""},
	{"ReplicationController", "rc", ""},
	{"Deployment", "deploy", "apps"},
	{"ReplicaSet", "rs", "apps"},
	{"StatefulSet", "sts", "apps"},
	{"DaemonSet", "ds", "apps"},
	{"Job", "job", "batch"},
	{"CronJob", "cj", "batch"},
}

// KindOf returns the kind of pod or workload that kubectl takes a word for, or "". It knows, in any case, deploy,
// deployment, deployments, deployment.apps and deployments.v1.apps.
func KindOf(word string) string {
	resource, qualifier, _ := strings.Cut(strings.ToLower(word), ".")
	for _, k := range referenceKinds {
		singular := strings.ToLower(k.kind)
		if slices.Contains([]string{k.short, singular, singular + "s"}, resource) && slices.Contains([]string{"", k.group, "v1." + k.group}, qualifier) {
			return k.kind
		}
	}
	return ""
}

// ParseReference reads KIND/NAME as kubectl spells it, KIND/NAMESPACE/NAME as audit does, NAMESPACE/NAME or NAME.
// namespaceFlag is the value of --namespace, or "".
func ParseReference(arg, namespaceFlag string) (Reference, error) {
	ref, parts := Reference{Namespace: namespaceFlag}, strings.Split(arg, "/")
	if kind := KindOf(parts[0]); kind != "" && len(parts) > 1 {
		ref.Kind, parts = kind, parts[1:]
	}
	switch {
	case len(parts) > 2 || slices.Contains(parts, ""):
		return Reference{}, fmt.Errorf("%q is not a pod or a workload: give NAME, NAMESPACE/NAME, or KIND/NAME such as deploy/web", arg)
	case len(parts) == 1:
	case namespaceFlag != "" && namespaceFlag != parts[0]:
		return Reference{}, fmt.Errorf("%q is in the namespace %s, but --namespace is %s", arg, parts[0], namespaceFlag)
	default:
		ref.Namespace = parts[0]
	}
	ref.Name = parts[len(parts)-1]
	return ref, nil
}
