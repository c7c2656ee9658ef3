package main

import (
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

// observer follows a run through the scheduler's informers, which keep their contents after it.
type observer struct {
	informers informers.SharedInformerFactory

	mu sync.Mutex
	// firstCreated and lastBound are by namespace.
	firstCreated, lastBound map[string]time.Time
}

func (o *observer) watch(factory informers.SharedInformerFactory) error {
	if o.informers != nil {
		return nil
	}
	o.informers, o.firstCreated, o.lastBound = factory, map[string]time.Time{}, map[string]time.Time{}
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) {
			o.mu.Lock()
			defer o.mu.Unlock()
			if namespace := obj.(*v1.Pod).Namespace; o.firstCreated[namespace].IsZero() {
				o.firstCreated[namespace] = time.Now()
			}
		},
		UpdateFunc: func(old, obj any) {
			if pod := obj.(*v1.Pod); old.(*v1.Pod).Spec.NodeName != pod.Spec.NodeName {
				o.mu.Lock()
				defer o.mu.Unlock()
				o.lastBound[pod.Namespace] = time.Now()
			}
		},
	})
	return err
}

// judge records where the measured pods went, and fails a run in which Evenkeel placed them badly.
func (o *observer) judge(b *testing.B, w workload, namespace string, r *result) {
	nodes, err := o.informers.Core().V1().Nodes().Lister().List(labels.Everything())
	require.NoError(b, err)
	all, err := o.informers.Core().V1().Pods().Lister().List(labels.Everything())
	require.NoError(b, err)
	held := 0
	if w.testCaseName() == interleaved {
		held = daemonSets
	}
	measured := slices.DeleteFunc(slices.Clone(all), func(pod *v1.Pod) bool { return pod.Namespace != namespace })
	require.NotEmpty(b, measured)

	o.mu.Lock()
	r.Seconds = o.lastBound[namespace].Sub(o.firstCreated[namespace]).Seconds()
	o.mu.Unlock()
	r.Fullest = float64(slices.Max(slices.Collect(maps.Values(podsByNode(measured)))))

	// Each workload's pods have the same constraints, and one selector for all of them.
	bySelector := map[string][]*v1.Pod{}
	for _, pod := range measured {
		if constraints := pod.Spec.TopologySpreadConstraints; len(constraints) > 0 {
			selector := metav1.FormatLabelSelector(constraints[0].LabelSelector)
			bySelector[selector] = append(bySelector[selector], pod)
		}
	}
	for selector, pods := range bySelector {
		for _, constraint := range pods[0].Spec.TopologySpreadConstraints {
			skew := skewOver(constraint.TopologyKey, nodes, podsByNode(pods))
			r.Skew = max(r.Skew, float64(skew))
			if r.Variant == evenkeel {
				assert.LessOrEqual(b, skew, int(constraint.MaxSkew), "the skew of %s over %s", selector, constraint.TopologyKey)
			}
		}
	}
	if r.Variant != evenkeel {
		return
	}

	args, errs := density.ParseArgs(&runtime.Unknown{Raw: []byte(w.densityArgs)}, field.NewPath("args"))
	require.Empty(b, errs)
	onNode := podsByNode(all)
	for _, node := range nodes {
		assert.LessOrEqual(b, onNode[node.Name]+held, args.Cap(node), "the pods on %s, and the room held there", node.Name)
	}
	share := math.Ceil(float64(len(measured)) / float64(len(nodes)))
	assert.LessOrEqual(b, r.Fullest, 2*share+2, "pods are piled on a node")
}

func podsByNode(pods []*v1.Pod) map[string]int {
	counts := map[string]int{}
	for _, pod := range pods {
		counts[pod.Spec.NodeName]++
	}
	return counts
}

// skewOver takes the untainted nodes as the domains. No pod of these workloads has a toleration.
func skewOver(key string, nodes []*v1.Node, onNode map[string]int) int {
	inDomain := map[string]int{}
	for _, node := range nodes {
		if len(node.Spec.Taints) == 0 {
			inDomain[node.Labels[key]] += onNode[node.Name]
		}
	}
	counts := slices.Collect(maps.Values(inDomain))
	return slices.Max(counts) - slices.Min(counts)
}
