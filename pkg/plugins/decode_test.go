package plugins

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnOldOrMistakenFileGetsACure(t *testing.T) {
	const cure = "change it to kubescheduler.config.k8s.io/v1"
	versioned := func(version string) string {
		return strings.Replace(header, "kubescheduler.config.k8s.io/v1", version, 1)
	}
	for file, want := range map[string]string{
		versioned("kubescheduler.config.k8s.io/v1beta3"):    `apiVersion is "kubescheduler.config.k8s.io/v1beta3", which this Kubernetes version does not read; ` + cure,
		versioned("kubescheduler.config.k8s.io/v1alpha1"):   cure,
		versioned("kubescheduler.config.k8s.io/v2"):         cure,
		versioned("kubescheduler.config.k8s.io/__internal"): cure,
		versioned("componentconfig/v1alpha1"):               cure,
		versioned("v1"):                                     cure,

		`{"apiVersion": "kubescheduler.config.k8s.io/v1beta2", "kind": "KubeSchedulerConfiguration"}`: cure,

		"apiVersion: v1\nkind: Policy":                                       "with plugins under profiles",
		"apiVersion: v1\nkind: ConfigMap":                                    "that is under its data",
		"kind: KubeSchedulerConfiguration":                                   "apiVersion must be kubescheduler.config.k8s.io/v1",
		"density: {maxPods: 7}":                                              "apiVersion must be kubescheduler.config.k8s.io/v1",
		strings.Replace(header, "KubeScheduler", "Scheduler", 1):             "kind must be KubeSchedulerConfiguration, not SchedulerConfiguration",
		"apiVersion: kubescheduler.config.k8s.io/v1\nkind: NodeAffinityArgs": "not NodeAffinityArgs",

		header + "healthzBindAddress: a":   "remove healthzBindAddress, and use the flags",
		header + "schedulerName: a":        "set it in an entry of profiles",
		header + "disablePreemption: true": "disable DefaultPreemption",
		header + "parallelism: many":       "parallelism",
		header + "profiles: [":             "yaml: line 3",

		header + "profiles: [{pluginConfig: [{name: NodeAffinity, args: {apiVersion: kubescheduler.config.k8s.io/v1beta3, kind: NodeAffinityArgs}}]}]": "profiles[0].pluginConfig[0].args.apiVersion",
	} {
		_, err := LoadConfig([]byte(file))
		if assert.ErrorContains(t, err, want, file) {
			assert.NotContains(t, err.Error(), "registered")
		}
	}
}
