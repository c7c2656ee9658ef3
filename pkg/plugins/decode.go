package plugins

import (
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"sigs.k8s.io/yaml"
)

const configKind = "KubeSchedulerConfiguration"

// removedFields has the cure for each field that an earlier version of the config had.
var removedFields = map[string]string{
	"healthzBindAddress":             "use the flags --bind-address and --secure-port",
	"metricsBindAddress":             "use the flags --bind-address and --secure-port",
	"algorithmSource":                "list the plugins under profiles",
	"schedulerName":                  "set it in an entry of profiles",
	"disablePreemption":              "disable DefaultPreemption in the profile's plugins",
	"hardPodAffinitySymmetricWeight": "set hardPodAffinityWeight in the args of InterPodAffinity",
	"bindTimeoutSeconds":             "set it in the args of VolumeBinding",
}

var unknownField = regexp.MustCompile(`unknown field "(\w+)"`)

// decode is upstream's strict decoding without the scheme's defaulting.
func decode(data []byte, into *configv1.KubeSchedulerConfiguration) error {
	decoder := scheme.Codecs.UniversalDeserializer()
	obj, _, err := decoder.Decode(data, nil, nil)
	cfg, ok := obj.(*configv1.KubeSchedulerConfiguration)
	if !ok {
		return typeFault(data, err)
	}
	if err != nil {
		return withCures(err)
	}
	*into = *cfg
	err = into.DecodeNestedObjects(decoder)
	if err == nil {
		return nil
	}
	for i, profile := range into.Profiles {
		for j, plugin := range profile.PluginConfig {
			var args metav1.TypeMeta
			isStock := scheme.Scheme.Recognizes(configv1.SchemeGroupVersion.WithKind(plugin.Name + "Args"))
			if isStock && yaml.Unmarshal(plugin.Args.Raw, &args) == nil && isOtherVersion(args.APIVersion) {
				return fmt.Errorf("profiles[%d].pluginConfig[%d].args.apiVersion is %q, which this Kubernetes version does not read; remove that line",
					i, j, args.APIVersion)
			}
		}
	}
	return err
}

func isOtherVersion(apiVersion string) bool {
	return strings.HasPrefix(apiVersion, configv1.GroupName+"/") && apiVersion != configv1.SchemeGroupVersion.String()
}

// typeFault says what is wrong with a file's apiVersion or kind, where the decoder speaks of its scheme. If both are
// right, or cannot be read, it returns the decoder's error.
func typeFault(data []byte, decodeErr error) error {
	var got metav1.TypeMeta
	want := configv1.SchemeGroupVersion.String()
	switch err := yaml.Unmarshal(data, &got); {
	case err != nil && decodeErr != nil:
		return decodeErr
	case got.Kind == "Policy":
		return fmt.Errorf(`kind is "Policy", which kube-scheduler no longer reads; write a %s, with plugins under profiles for its predicates and priorities`, configKind)
	case got.Kind == "ConfigMap":
		return fmt.Errorf(`kind is "ConfigMap"; give the %s that is under its data`, configKind)
	case got.Kind == "" || got.APIVersion == "":
		return fmt.Errorf("apiVersion must be %s and kind %s", want, configKind)
	case got.Kind != configKind:
		return fmt.Errorf("kind must be %s, not %s", configKind, got.Kind)
	case got.APIVersion != want || decodeErr == nil:
		return fmt.Errorf("apiVersion is %q, which this Kubernetes version does not read; change it to %s", got.APIVersion, want)
	}
	return decodeErr
}

// withCures adds, to an error for unknown fields, what has replaced those of earlier versions.
func withCures(err error) error {
	if !runtime.IsStrictDecodingError(err) {
		return err
	}
	for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
		if cure := removedFields[match[1]]; cure != "" {
			err = fmt.Errorf("%w; remove %s, and %s", err, match[1], cure)
		}
	}
	return err
}
