package priority

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestAPodGetsThePriorityThatAdmissionWouldGiveIt(t *testing.T) {
	class := func(name string, value int32, globalDefault bool) *schedulingv1.PriorityClass {
		return &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, GlobalDefault: globalDefault}
	}
	classes := NewClasses([]*schedulingv1.PriorityClass{class("a", 20, true), class("b", 10, true), class("c", 30, true), class("high", 99, false)})
	for name, tc := range map[string]struct {
		classes Classes
		spec    v1.PodSpec
		want    int32
		unknown bool
	}{
		"its own":                 {classes: classes, spec: v1.PodSpec{Priority: new(int32(5)), PriorityClassName: "high"}, want: 5},
		"that of its class":       {classes: classes, spec: v1.PodSpec{PriorityClassName: "high"}, want: 99},
		"that of a system class":  {classes: classes, spec: v1.PodSpec{PriorityClassName: "system-cluster-critical"}, want: 2_000_000_000},
		"the lowest default":      {classes: classes, want: 10},
		"zero without a default":  {classes: NewClasses(nil)},
		"none of a missing class": {classes: classes, spec: v1.PodSpec{PriorityClassName: "typo"}, unknown: true},
	} {
		t.Run(name, func(t *testing.T) {
			got, known := tc.classes.Of(&tc.spec)
			assert.Equal(t, tc.want, got)
			assert.Equal(t, !tc.unknown, known)
			tc.classes.Admit(&tc.spec)
			assert.Equal(t, tc.want, ptr.Deref(tc.spec.Priority, 0))
		})
	}
}
