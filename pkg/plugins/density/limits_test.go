package density

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func mustParse(t *testing.T, yaml string) Args {
	t.Helper()
	args, errs := ParseArgs(rawArgs(yaml), field.NewPath("args"))
	require.Empty(t, errs)
	return args
}

func TestParseArgsNamesEveryFault(t *testing.T) {
	_, errs := ParseArgs(rawArgs(`
mode: Off2
maxPods: 0
podsPerCore: -1
maxStarting: many
maxpods: 3
reserved: {cpu: "-1", memory: lots, gpu: 1}
rules:
- maxPods: -5
- nodeSelector: {matchExpressions: [{key: a, operator: Near}]}
  mode: Warn
  maxStarting: -1
  reserved: {cpu: 1E}
`), field.NewPath("args"))
	var paths []string
	for _, err := range errs {
		paths = append(paths, err.Field)
	}
	assert.ElementsMatch(t, []string{
		"args.mode", "args.maxPods", "args.podsPerCore", "args.maxStarting", "args.maxpods",
		"args.reserved.cpu", "args.reserved.memory", "args.reserved.gpu",
		"args.rules[0].nodeSelector", "args.rules[0].maxPods",
		"args.rules[1].nodeSelector.matchExpressions[0].operator", "args.rules[1].mode", "args.rules[1].maxStarting", "args.rules[1].reserved.cpu",
	}, paths)
}

func TestParseArgsDefaults(t *testing.T) {
	args, errs := ParseArgs(nil, field.NewPath("args"))
	require.Empty(t, errs)
	assert.Equal(t, Args{Mode: ModeEnforce}, args)
}

func TestCap(t *testing.T) {
	const rules = `{podsPerCore: 10, rules: [
		{nodeSelector: {matchLabels: {family: a}}, maxPods: 30},
		{nodeSelector: {matchExpressions: [{key: family, operator: Exists}]}, podsPerCore: 0}]}`
	reserving := newNode("n", nil, "cpu", "4")
	reserving.Status.Allocatable = quantities("cpu", "2500m", "pods", "234")
	labelled := capped("7")
	labelled["family"] = "a"

	for name, tt := range map[string]struct {
		args   string
		node   *v1.Node
		want   int
		source string
	}{
		"30 CPUs get 110":                   {"", newNode("n", nil, "cpu", "30"), 110, "the default of PodDensity maxPods"},
		"31 CPUs get 250":                   {"", newNode("n", nil, "cpu", "31", "pods", "737"), 250, "the default of PodDensity maxPods"},
		"maxPods holds on a large node too": {"maxPods: 110", newNode("n", nil, "cpu", "64"), 110, "PodDensity maxPods"},
		"podsPerCore counts capacity":       {rules, reserving, 40, "PodDensity podsPerCore"},
		"podsPerCore never raises the cap":  {rules, newNode("n", nil), 110, "the default of PodDensity maxPods"},
		"the first matching rule wins":      {rules, newNode("n", map[string]string{"family": "a"}), 30, "PodDensity rules[0].maxPods"},
		"a rule leaves other fields alone":  {rules, newNode("n", map[string]string{"family": "a"}, "cpu", "2"), 20, "PodDensity podsPerCore"},
		"a rule can turn podsPerCore off":   {rules, newNode("n", map[string]string{"family": "b"}, "cpu", "2"), 110, "the default of PodDensity maxPods"},
		"the label beats a rule":            {rules, newNode("n", labelled), 7, "the node label evenkeel.dev/max-pods"},
		"the label can raise the cap":       {rules, newNode("n", capped("200")), 200, "the node label evenkeel.dev/max-pods"},
		"the label can close the node":      {"", newNode("n", capped("0")), 0, "the node label evenkeel.dev/max-pods"},
		"the kubelet has the last word":     {"", newNode("n", capped("200"), "pods", "17"), 17, "the kubelet's allocatable pods"},
	} {
		t.Run(name, func(t *testing.T) {
			args := mustParse(t, tt.args)
			assert.Equal(t, Limits{Cap: tt.want, CapSource: tt.source}, args.Limits(tt.node))
			assert.Equal(t, tt.want, args.Cap(tt.node))
		})
	}
}

func TestUnreadableLabelIsIgnored(t *testing.T) {
	for _, value := range []string{"", "ten", "-1", "1.5", "1e3", "99999999999999999999"} {
		limits := Args{}.Limits(newNode("n", capped(value)))
		assert.Equal(t, 110, limits.Cap, value)
		assert.ErrorContains(t, limits.LabelError, `evenkeel.dev/max-pods="`+value+`"`)
	}
}

func TestRuleOverridesEachFieldOnItsOwn(t *testing.T) {
	limits := mustParse(t, `{maxStarting: 5, reserved: {cpu: 1, memory: 1Gi}, rules: [{nodeSelector: {}, maxStarting: 0, reserved: {cpu: 2}}]}`).
		Limits(newNode("n", nil))
	assert.Equal(t, []int64{0, 2000, 1 << 30}, []int64{int64(limits.MaxStarting), limits.ReservedMilliCPU, limits.ReservedMemory})
}

func TestArgsBuiltInCodeMatchRules(t *testing.T) {
	args := Args{Rules: []Rule{{
		NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"family": "a"}},
		Settings:     Settings{MaxPods: new(int32(9))},
	}}}
	assert.Equal(t, 9, args.Cap(newNode("n", map[string]string{"family": "a"})))
	assert.Equal(t, 110, args.Cap(newNode("n", nil)))
}
