package disruption

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func budgetsOf(t *testing.T, selectors ...string) (budgets []*policyv1.PodDisruptionBudget) {
	for _, text := range selectors {
		selector, err := metav1.ParseToLabelSelector(text)
		require.NoError(t, err)
		budgets = append(budgets, &policyv1.PodDisruptionBudget{Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector}})
	}
	return budgets
}

func TestSelecting(t *testing.T) {
	budgets := budgetsOf(t, "app=web", "app=db", "", "app in (db,web)", "app notin (web)", "tier", "app=web,tier=back")
	index := NewIndex(append(budgets, &policyv1.PodDisruptionBudget{}))
	pod := map[string]string{"app": "web", "tier": "front"}
	assert.Equal(t, []int{0, 2, 3, 5}, index.Selecting("", pod))
	assert.Empty(t, Index{}.Selecting("", pod))
	assert.Empty(t, index.Selecting("other", pod))
}

func TestALabelThatAllBudgetsShareIsNotTheirKey(t *testing.T) {
	for _, format := range []string{"app=redis,instance=r%d,tier=cache", "instance in (r%d),tier=cache"} {
		var selectors []string
		for i := range 1000 {
			selectors = append(selectors, fmt.Sprintf(format, i))
		}
		pod := map[string]string{"app": "redis", "instance": "r7", "tier": "cache"}
		assert.Equal(t, []int{7}, NewIndex(budgetsOf(t, selectors...)).candidates("", pod))
	}
}

func TestDesiredHealthyOfThree(t *testing.T) {
	for limit, want := range map[string][2]int{"1": {1, 2}, "5": {5, 0}, "0%": {0, 3}, "10%": {1, 2}, "67%": {3, 0}} {
		value := intstr.Parse(limit)
		for i, spec := range []policyv1.PodDisruptionBudgetSpec{{MinAvailable: &value}, {MaxUnavailable: &value}} {
			got, err := DesiredHealthy(&policyv1.PodDisruptionBudget{Spec: spec}, 3)
			require.NoError(t, err)
			assert.Equal(t, want[i], got, "%v", spec)
		}
	}
}
