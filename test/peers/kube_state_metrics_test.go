//go:build peers && linux

package peers

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

type hpaSpec = autoscalingv2.HorizontalPodAutoscalerSpec

// alertCase is an autoscaler with 3 replicas that request 100m each, a target of 80% CPU and at most 10 replicas.
// Its name is also that of its namespace.
type alertCase struct {
	name        string
	utilization int64
	change      func(*hpaSpec)
	// settled is the reason of a condition that shows that the controller has judged it.
	settled string
	// hangs has the controller stop while maxReplicas is 3, which is then raised. moves has the load change between two scrapes.
	hangs, moves bool
	// soon and late are the alerts that fire after 10 and after 70 minutes.
	soon, late string
}

func alertCases() []alertCase {
	const notScaling, cannotScale, noMetrics = "AutoscalerNotScaling", "AutoscalerCannotScale", "AutoscalerHasNoMetrics"
	scaleUp := func(rules autoscalingv2.HPAScalingRules) func(*hpaSpec) {
		return func(s *hpaSpec) { s.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: &rules} }
	}
	ofContainer := func(s *hpaSpec) {
		s.Metrics = []autoscalingv2.MetricSpec{{Type: autoscalingv2.ContainerResourceMetricSourceType, ContainerResource: &autoscalingv2.ContainerResourceMetricSource{
			Name: v1.ResourceCPU, Container: "app", Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(80))},
		}}}
	}
	stabilized := autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(3600))}
	return []alertCase{
		{name: "healthy", utilization: 85, settled: "DesiredWithinRange"},
		{name: "at-max", utilization: 96, settled: "TooManyReplicas", change: func(s *hpaSpec) { s.MaxReplicas = 3 }},
		{name: "disabled", utilization: 96, settled: "ScaleUpLimit", change: scaleUp(autoscalingv2.HPAScalingRules{SelectPolicy: new(autoscalingv2.DisabledPolicySelect)})},
		// The scrapes repeat, so its window never seems to end.
		{name: "stabilizing", utilization: 96, settled: "ScaleUpStabilized", change: scaleUp(stabilized), moves: true, late: "AutoscalerStaysOverTarget"},
		{name: "hung", utilization: 96, settled: "TooManyReplicas", hangs: true, soon: notScaling, late: notScaling},
		{name: "hung-container", utilization: 96, settled: "TooManyReplicas", change: ofContainer, hangs: true, soon: notScaling, late: notScaling},
		{name: "no-target", utilization: 96, settled: "FailedGetScale", change: func(s *hpaSpec) { s.ScaleTargetRef.Name = "gone" }, soon: cannotScale, late: cannotScale},
		{name: "no-metrics", utilization: -1, settled: "FailedGetResourceMetric", soon: noMetrics, late: noMetrics},
	}
}

// start has the real controller write the autoscaler's status.
func (a alertCase) start(t *testing.T, c *tc.Cluster) *tc.Autoscaling {
	c.CreateNamespaces(a.name)
	c.WaitRolledOut(c.CreateDeployment(tc.Deployment("web", 3, tc.InNamespace(a.name), tc.OnNode("worker"), tc.Request(v1.ResourceCPU, "100m"))))
	hpa := &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: hpaSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}, MaxReplicas: 10,
	}}
	if a.change != nil {
		a.change(&hpa.Spec)
	}
	if a.hangs {
		hpa.Spec.MaxReplicas = 3
	}
	hpas := c.Client.AutoscalingV2().HorizontalPodAutoscalers(a.name)
	_, err := hpas.Create(c.Ctx, hpa, metav1.CreateOptions{})
	require.NoError(t, err)
	controller := c.StartAutoscaling(c.Config, a.name, 3*a.utilization)
	c.Wait(a.name+" to show "+a.settled, func() error {
		if hpa, err = hpas.Get(c.Ctx, "web", metav1.GetOptions{}); err == nil && !strings.Contains(hpa.Status.String(), a.settled) {
			return errors.New(hpa.Status.String())
		}
		return err
	})
	if a.hangs {
		controller.Stop()
	}
	return controller
}

// scrapeAutoscalers waits until kube-state-metrics exports a sample that matches, and returns all by their series.
func scrapeAutoscalers(c *tc.Cluster, awaited string) map[string]string {
	var text []byte
	c.Wait("kube-state-metrics to export "+awaited, func() error {
		response, err := http.Get("http://127.0.0.1:8080/metrics")
		if err != nil {
			return err
		}
		text, err = io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err == nil && !regexp.MustCompile("(?m)"+awaited+"$").Match(text) {
			return errors.New(string(text))
		}
		return err
	})
	samples := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if series, value, ok := strings.Cut(strings.TrimSpace(line), "} "); ok && !strings.HasPrefix(line, "#") {
			samples[series+"}"] = value
		}
	}
	return samples
}

// TestKubeStateMetrics gives the audit's alerts what kube-state-metrics exports of real autoscalers. The network is
// private because its ports ask for no credentials.
func TestKubeStateMetrics(t *testing.T) {
	tc.InPrivateNetwork(t, func() {
		promtool, err := exec.LookPath(cmp.Or(os.Getenv("PROMTOOL"), "promtool"))
		require.NoError(t, err, "this test needs Prometheus' promtool")
		c := tc.New(t)
		c.StartControllers()
		c.StartKubelet()
		c.CreateNodes(tc.Node("worker"))
		cases := alertCases()
		var moving *tc.Autoscaling
		for _, a := range cases {
			if controller := a.start(t, c); a.moves {
				moving = controller
			}
		}
		startPeer(t, c, "kube-state-metrics", "--kubeconfig="+c.Kubeconfig(), "--resources=horizontalpodautoscalers", "--host=127.0.0.1", "--telemetry-host=127.0.0.1")
		start := scrapeAutoscalers(c, `status_target_metric\{namespace="stabilizing".*\} 96`)
		var first map[string]string
		for _, a := range cases {
			if a.hangs {
				_, err = c.Client.AutoscalingV2().HorizontalPodAutoscalers(a.name).Patch(c.Ctx, "web", types.MergePatchType, []byte(`{"spec": {"maxReplicas": 10}}`), metav1.PatchOptions{})
				require.NoError(t, err)
				first = scrapeAutoscalers(c, `spec_max_replicas\{namespace="`+a.name+`".*\} 10`)
			}
		}
		moving.Millicores.Store(3 * 99)
		second := scrapeAutoscalers(c, `status_target_metric\{namespace="stabilizing".*\} 99`)

		rules, err := filepath.Abs("../../manifests/audit/prometheus/rules.yaml")
		require.NoError(t, err)
		file := fmt.Sprintf("rule_files: [%q]\ntests:\n", rules)
		for _, scrape := range scrapeConfigs {
			file += fmt.Sprintf("- name: %s\n  interval: 1m\n  input_series:\n", scrape.name)
			for series, value := range first {
				stored := strings.ReplaceAll(scrape.relabel(series), `,container=""`, "")
				file += fmt.Sprintf("  - {series: %q, values: %q}\n", stored, start[series]+strings.Repeat(" "+value+" "+second[series], 36))
			}
			file += "  promql_expr_test:\n" + firing("10m", cases, func(a alertCase) string { return a.soon }) + firing("70m", cases, func(a alertCase) string { return a.late })
		}
		path := filepath.Join(t.TempDir(), "test.yaml")
		require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
		output, err := exec.CommandContext(t.Context(), promtool, "test", "rules", path).CombinedOutput()
		require.NoError(t, err, "%s", output)
	})
}

// scrapeConfigs label a series as Prometheus would. It then drops each label that is empty.
var scrapeConfigs = []struct {
	name    string
	relabel func(series string) string
}{
	{"a target without a container label", func(series string) string { return series }},
	{"one with it and honor_labels, as in kube-prometheus", func(series string) string {
		if strings.Contains(series, ",container=") {
			return series
		}
		return strings.Replace(series, "}", `,container="kube-state-metrics"}`, 1)
	}},
	{"one without honor_labels", func(series string) string {
		series = strings.Replace(strings.Replace(series, `,container=""`, "", 1), ",container=", ",exported_container=", 1)
		return strings.Replace(series, "}", `,container="kube-state-metrics"}`, 1)
	}},
}

// firing returns promtool's test that just these alerts fire at that time.
func firing(at string, cases []alertCase, alertOf func(alertCase) string) string {
	test := "  - eval_time: " + at + "\n    expr: count by (alertname, namespace) (ALERTS{alertstate=\"firing\"})\n    exp_samples:\n"
	for _, a := range slices.DeleteFunc(slices.Clone(cases), func(a alertCase) bool { return alertOf(a) == "" }) {
		test += fmt.Sprintf("    - {value: 1, labels: '{alertname=%q, namespace=%q}'}\n", alertOf(a), a.name)
	}
	return test
}
