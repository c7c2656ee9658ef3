package testcluster

import (
	"errors"
	"os"
	"strings"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"evenkeel.dev/evenkeel/internal/cli/manifest"
)

// HonorPolicyPath leads from a package under test/ to the admission policy that writes Honor.
const HonorPolicyPath = "../../manifests/admission/honor-taints.yaml"

// InstallHonorPolicy installs that policy as it is shipped, and waits until it is in force.
func (c *Cluster) InstallHonorPolicy() {
	c.t.Helper()
	data, err := os.ReadFile(HonorPolicyPath)
	require.NoError(c.t, err)
	c.InstallPolicy(string(data), Pod("probe", HardSpread(v1.LabelHostname, 1)), func(pod *v1.Pod) bool {
		return pod.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy != nil
	})
}

// InstallPolicy creates the admission policies and bindings in a YAML text. Admission learns of them
// a little later, so it then waits until a dry run of probe comes out mutated.
func (c *Cluster) InstallPolicy(yaml string, probe *v1.Pod, mutated func(*v1.Pod) bool) {
	c.t.Helper()
	objects, err := manifest.Read("policy", strings.NewReader(yaml))
	require.NoError(c.t, err)
	client, err := dynamic.NewForConfig(c.Config)
	require.NoError(c.t, err)
	for _, object := range objects {
		resource := strings.Replace(strings.ToLower(object.GetKind())+"s", "policys", "policies", 1)
		_, err := client.Resource(admissionv1.SchemeGroupVersion.WithResource(resource)).
			Create(c.Ctx, object.Unstructured, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		require.NoError(c.t, err)
	}
	c.Wait("the admission policy to be in force", func() error {
		pod, err := c.DryRun(probe)
		if err == nil && !mutated(pod) {
			return errors.New("the probe is not mutated")
		}
		return err
	})
}
