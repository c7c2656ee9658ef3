package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// A configMapGetter returns one ConfigMap. Its errors are worded to follow the ConfigMap's name.
type configMapGetter func(namespace, name string) (*v1.ConfigMap, error)

func configMapsIn(cluster *snapshot.Cluster) configMapGetter {
	return func(namespace, name string) (*v1.ConfigMap, error) {
		for _, configMap := range slices.Backward(cluster.ConfigMaps) {
			if configMap.Namespace == namespace && configMap.Name == name {
				return configMap, nil
			}
		}
		return nil, errors.New("is not in the snapshot")
	}
}

// configMapsAt gets ConfigMaps only by name. A list would hold all of a cluster's settings.
func configMapsAt(ctx context.Context, client kubernetes.Interface) configMapGetter {
	return func(namespace, name string) (*v1.ConfigMap, error) {
		configMap, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsForbidden(err):
			return nil, errors.New("needs the permission get")
		case apierrors.IsNotFound(err):
			return nil, errors.New("does not exist")
		case err != nil:
			return nil, fmt.Errorf("cannot be read: %w", err)
		}
		return configMap, nil
	}
}

// load returns the install's config, or why it is out of reach.
func (i install) load(get configMapGetter) (*Config, error) {
	origin := Origin{Source: FromInstall}
	if i.standIn {
		origin.Warnings = append(origin.Warnings, i.name+" runs the stock scheduler in Evenkeel's place, whose rules differ.")
	}
	if i.scaledDown {
		origin.Warnings = append(origin.Warnings, i.name+" is scaled to 0, and schedules nothing.")
	}
	switch {
	case i.unreadable != nil:
		return nil, i.unreadable
	case i.configMap == "":
		origin.Summary = "the defaults, with which " + i.name + " runs"
		return newConfig(nil, origin)
	}
	name := i.namespace + "/" + i.configMap
	configMap, err := get(i.namespace, i.configMap)
	if err != nil {
		return nil, fmt.Errorf("its ConfigMap %s %w", name, err)
	}
	if configMap.Data[i.key] == "" {
		return nil, fmt.Errorf("its ConfigMap %s has no scheduler config under %s", name, i.key)
	}
	origin.Names, origin.Summary = []string{"configmap/" + name}, fmt.Sprintf("ConfigMap %s, of the installed %s", name, i.name)
	cfg, err := newConfig([]byte(configMap.Data[i.key]), origin)
	if err != nil {
		return nil, fmt.Errorf("this version cannot read its ConfigMap %s: %w", name, err)
	}
	return cfg, nil
}

// loadedInstall is an install whose config was read, with the number of pods that ask for its scheduler names.
type loadedInstall struct {
	install
	*Config
	pods int
}

// installedConfig joins the profiles of all installs whose config it can read. The first profile, which judges
// nodes and other schedulers' pods, is of a running install with the most pods. No fault of an install is an error.
func installedConfig(cluster *snapshot.Cluster, get configMapGetter) (*Config, error) {
	pods := map[string]int{}
	for _, pod := range cluster.Pods {
		pods[pod.Spec.SchedulerName]++
	}
	var loaded []loadedInstall
	var warnings []string
	for _, i := range findInstalls(cluster) {
		cfg, err := i.load(get)
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("Evenkeel runs as %s, but %v. Its rules may differ: give them with --config.", i.name, err))
			continue
		}
		l := loadedInstall{install: i, Config: cfg}
		for _, profile := range cfg.Scheduler.Profiles {
			l.pods += pods[profile.SchedulerName]
		}
		loaded = append(loaded, l)
	}
	if len(loaded) == 0 {
		return newConfig(nil, Origin{Source: FromDefaults, Summary: "Evenkeel's defaults, as " + whyDefaults(cluster, len(warnings)), Warnings: warnings})
	}

	slices.SortStableFunc(loaded, func(a, b loadedInstall) int { return cmp.Or(b.liveliness()-a.liveliness(), b.pods-a.pods) })
	joined := loaded[0].Config
	for _, other := range loaded[1:] {
		joined.join(other)
	}
	joined.Origin.Warnings = append(joined.Origin.Warnings, warnings...)
	return joined, nil
}

func (i install) liveliness() int {
	switch {
	case i.scaledDown:
		return 0
	case !i.ready:
		return 1
	}
	return 2
}

func whyDefaults(cluster *snapshot.Cluster, unread int) string {
	switch {
	case unread > 0:
		return "the installed config could not be read"
	case apierrors.IsForbidden(cluster.Missing[snapshot.Deployments]):
		return "there is no permission to list deployments, and no pod is the chart's"
	}
	return "no installed Evenkeel was found"
}

// join adds the profiles of another install, but for the scheduler names that c has already.
func (c *Config) join(other loadedInstall) {
	var shared []string
	for _, profile := range other.Scheduler.Profiles {
		name := profile.SchedulerName
		if slices.ContainsFunc(c.Scheduler.Profiles, func(p config.KubeSchedulerProfile) bool { return p.SchedulerName == name }) {
			shared = append(shared, name)
			continue
		}
		c.Scheduler.Profiles = append(c.Scheduler.Profiles, profile)
		if c.Leases == nil {
			c.Leases = map[string]string{}
		}
		c.Leases[name] = other.Scheduler.LeaderElection.ResourceName
	}
	if len(shared) > 0 && !other.scaledDown {
		c.Origin.Warnings = append(c.Origin.Warnings, fmt.Sprintf("%s also serves %s, and its rules for that were not used. To use them, give them with --config.",
			other.name, strings.Join(shared, ", ")))
	}
	if len(shared) < len(other.Scheduler.Profiles) {
		c.Scheduler.Extenders = append(c.Scheduler.Extenders, other.Scheduler.Extenders...)
		c.Origin.Names = append(c.Origin.Names, other.Origin.Names...)
		c.Origin.Summary += "; and " + other.Origin.Summary
		c.Origin.Warnings = append(c.Origin.Warnings, other.Origin.Warnings...)
		c.Origin.addLeftOut(other.Origin.LeftOut)
	}
}
