package integration

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/placement/scaledown"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

func zoneSkew(c *tc.Cluster, app string) int {
	return c.CountByLabel(tc.App(app), v1.LabelTopologyZone).Skew(3)
}

func TestSpreadRolloutsEndEven(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(zonedNodes(4)...)
	c.StartControllers()
	c.StartKubelet()
	c.StartEvenkeel("")

	oneAtATime := &appsv1.RollingUpdateDeployment{MaxSurge: ptr.To(intstr.FromInt32(1)), MaxUnavailable: ptr.To(intstr.FromInt32(0))}
	for i, test := range []struct {
		name       string
		constraint tc.PodOption
		pace       *appsv1.RollingUpdateDeployment
		rollouts   int
	}{
		{"S9 soft", tc.SoftSpread(v1.LabelTopologyZone, 1), nil, 6},
		{"hard", tc.HardSpread(v1.LabelTopologyZone, 1), nil, 6},
		{"hard, one pod at a time", tc.HardSpread(v1.LabelTopologyZone, 1), oneAtATime, 3},
	} {
		t.Run(test.name, func(t *testing.T) {
			c, app := c.For(t), fmt.Sprint("web", i)
			deployment := tc.Deployment(app, 12, test.constraint)
			deployment.Spec.Strategy.RollingUpdate = test.pace
			deployment = c.CreateDeployment(deployment)
			c.WaitRolledOut(deployment)
			for revision := range test.rollouts {
				c.UpdateDeployment(deployment, func(d *appsv1.Deployment) {
					d.Spec.Template.Annotations = map[string]string{"revision": fmt.Sprint(revision)}
				})
				c.WaitRolledOut(deployment)
				assert.LessOrEqual(t, zoneSkew(c, app), 1, "after rollout %d", revision+1)
			}
			explainIn(t, c, "").predictsScaleUp(deployment)
		})
	}
}

// waitRewritesEnded waits until no cost is left to rewrite, for an app that spreads by zone. An order that is even by zone is still
// rewritten where a replacement shares its host, and is uneven between two of those writes.
func waitRewritesEnded(c *tc.Cluster, app string) {
	spreads := []scaledown.Spread{{TopologyKey: v1.LabelTopologyZone, MaxSkew: 1}, {TopologyKey: v1.LabelHostname}}
	c.Wait("the last rewrite for "+app, func() error {
		var pods []scaledown.Pod
		var ranks []int32
		for _, pod := range c.BoundPods(tc.App(app)) {
			rank := int32(-deletionCost(pod))
			pods, ranks = append(pods, scaledown.Pod{Node: c.GetNode(pod.Spec.NodeName), Rank: rank}), append(ranks, rank)
		}
		if want := scaledown.Arrange(spreads, pods); !slices.Equal(want, ranks) {
			return fmt.Errorf("the ranks %v are to become %v", ranks, want)
		}
		return nil
	})
}

func TestSpreadScaleDownEndsEven(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(zonedNodes(10)...)
	c.StartControllers()
	c.StartKubelet()
	sched := c.StartEvenkeel("")

	// The pods that would go last are the ones whose loss would leave the worst gap.
	killOldest := func(c *tc.Cluster, app string) {
		pods := c.BoundPods(tc.App(app))
		slices.SortFunc(pods, func(a, b *v1.Pod) int { return cmp.Compare(deletionCost(b), deletionCost(a)) })
		for _, victim := range slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return pod.Spec.NodeName[0] != 'a' })[:3] {
			c.DeletePod(victim, 30)
			c.WaitPodGone(victim)
			c.WaitReady(tc.App(app), len(pods))
		}
	}

	for i, test := range []struct {
		name    string
		initial int32
		then    func(c *tc.Cluster, deployment *appsv1.Deployment)
	}{
		{"S10", 30, func(*tc.Cluster, *appsv1.Deployment) {}},
		{"after pods were replaced", 30, func(c *tc.Cluster, d *appsv1.Deployment) { killOldest(c, d.Name) }},
		{"after a restart", 15, func(c *tc.Cluster, d *appsv1.Deployment) {
			sched.Stop()
			c.StartEvenkeel("")
			killOldest(c, d.Name)
			c.Scale(d, 30)
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			c, app := c.For(t), fmt.Sprint("web", i)
			deployment := c.CreateDeployment(tc.Deployment(app, test.initial, tc.HardSpread(v1.LabelTopologyZone, 1)))
			c.WaitReady(tc.App(app), int(test.initial))
			test.then(c, deployment)
			// The controller deletes a pod that it has not yet seen ready before any other.
			c.WaitRolledOut(deployment)
			waitRewritesEnded(c, app)
			waitEvenOrder(c, app, v1.LabelTopologyZone)

			for _, replicas := range []int{24, 18, 12, 9, 7, 6, 3} {
				c.Scale(deployment, int32(replicas))
				c.WaitReady(tc.App(app), replicas)
				assert.LessOrEqual(t, zoneSkew(c, app), 1, "at %d replicas", replicas)
			}
			explainIn(t, c, "").predictsScaleUp(deployment)
		})
	}
}

func TestSpreadKeepsAUsersDeletionCost(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(zonedNodes(1)...)
	c.StartControllers()
	c.StartEvenkeel("")
	c.CreateDeployment(tc.Deployment("web", 3, tc.SoftSpread(v1.LabelTopologyZone, 1), tc.Annotation(v1.PodDeletionCost, "42")))
	c.WaitBound(tc.App("web"), 3)
	for _, pod := range c.BoundPods(tc.App("web")) {
		assert.Equal(t, "42", pod.Annotations[v1.PodDeletionCost])
	}
}
