package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

func cpus(n string) tc.NodeOption { return tc.Capacity(v1.ResourceCPU, n) }

// fill takes CPUs of a node with a pod that is not the pool's app.
func (p pool) fill(node, cpu string, options ...tc.PodOption) *v1.Pod {
	pod := p.CreatePods(tc.Pod("filler-"+node, append(options, tc.OnNode(node), tc.Request(v1.ResourceCPU, cpu))...))[0]
	p.WaitReady(tc.App(pod.Name), 1)
	return pod
}

// requireOwn has an app's pods require each other's domain.
func requireOwn(key string) tc.PodOption {
	return func(pod *v1.Pod) {
		if pod.Spec.Affinity == nil {
			pod.Spec.Affinity = &v1.Affinity{}
		}
		pod.Spec.Affinity.PodAffinity = &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{
			TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{tc.AppLabel: pod.Labels[tc.AppLabel]}},
		}}}
	}
}

// oneEmptyNode adds three nodes, two of them 80% full.
func (p pool) oneEmptyNode() {
	p.addNodes("a", 3)
	for i := range 2 {
		p.fill(p.node('a', i), "12800m", tc.Request(v1.ResourceMemory, "51Gi"))
	}
}

// smallAndLarge adds an empty node of 2.5 CPUs, and one with 5 of 16 free. It returns the options of
// one-CPU pods that require each other's host.
func (p pool) smallAndLarge() []tc.PodOption {
	p.addNodes("a", 1, cpus("2500m"))
	p.addNodes("a", 1)
	p.fill(p.node('a', 1), "11", tc.Request(v1.ResourceMemory, "44Gi"))
	return p.in(tc.Request(v1.ResourceCPU, "1"), requireOwn(v1.LabelHostname))
}

func (p pool) createJob(t *testing.T, parallelism int32, options ...tc.PodOption) {
	d := tc.Deployment(p.name, parallelism, options...)
	d.Spec.Template.Spec.RestartPolicy = v1.RestartPolicyNever
	_, err := p.Client.BatchV1().Jobs(d.Namespace).Create(p.Ctx, &batchv1.Job{
		ObjectMeta: d.ObjectMeta, Spec: batchv1.JobSpec{Parallelism: &parallelism, Template: d.Spec.Template},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
}

func TestWorkloadReplicaSpread(t *testing.T) {
	shared := newPools(t)
	shared.StartEvenkeel("")
	large := []tc.PodOption{tc.Request(v1.ResourceCPU, "100m"), tc.Request(v1.ResourceMemory, "256Mi")}
	shared.run("W8 replicas with no constraints", func(t *testing.T, p pool) {
		p.oneEmptyNode()
		deployment := p.deploy(3, large...)
		assert.Equal(t, []int{1, 1, 1}, p.CountByNode(p.app()).Sorted())
		p.UpdateDeployment(deployment, restart)
		p.WaitRolledOut(deployment)
		assert.Equal(t, []int{1, 1, 1}, p.CountByNode(p.app()).Sorted(), "after a rollout")
	})

	shared.StartEvenkeel(tc.PluginConfig(spread.Name, "{replicaSpread: Score}"))
	shared.run("the scores alone pile them up", func(t *testing.T, p pool) {
		p.oneEmptyNode()
		p.deploy(3, large...)
		assert.Less(t, len(p.CountByNode(p.app())), 3)
	})

	shared.StartEvenkeel(tc.PluginConfig(spread.Name, "{replicaSpread: Even}"))
	shared.run("Even holds as the workload grows and shrinks", func(t *testing.T, p pool) {
		p.oneEmptyNode()
		deployment := p.deploy(9, large...)
		assert.Equal(t, []int{3, 3, 3}, p.CountByNode(p.app()).Sorted())
		p.scale(deployment, 7)
		p.scale(deployment, 4)
		assert.Equal(t, []int{2, 1, 1}, p.CountByNode(p.app()).Sorted())
	})

	shared.StartEvenkeel(tc.PluginConfig("NodeResourcesFit", "{scoringStrategy: {type: MostAllocated}}"))
	shared.run("a profile that packs leaves the empty node alone", func(t *testing.T, p pool) {
		p.oneEmptyNode()
		p.deploy(3, large...)
		assert.NotContains(t, p.CountByNode(p.app()), p.node('a', 2))
	})
}

func TestWorkloadDeadEnds(t *testing.T) {
	shared := newPools(t)
	shared.StartEvenkeel("")

	shared.run("W6 racks and rows", func(t *testing.T, p pool) {
		for rack := range 3 {
			for row := range 3 {
				size := cpus("16")
				if rack == row {
					size = cpus("64")
				}
				if rack+row < 4 {
					p.addNodes("a", 1, size, tc.NodeLabel("rack", fmt.Sprint(rack)), tc.NodeLabel("row", fmt.Sprint(row)))
				}
			}
		}
		deployment := p.deploy(6, tc.Request(v1.ResourceCPU, "2"), tc.HardSpread("rack", 1), tc.HardSpread("row", 1))
		p.UpdateDeployment(deployment, restart)
		p.WaitRolledOut(deployment)
		assert.Equal(t, [][]int{{2, 2, 2}, {2, 2, 2}}, [][]int{p.CountByLabel(p.app(), "rack").Sorted(), p.CountByLabel(p.app(), "row").Sorted()})
	})
	shared.run("W9 pods that require each other's host", func(_ *testing.T, p pool) {
		p.CreateDeployment(tc.Deployment(p.name, 4, p.smallAndLarge()...))
		p.WaitSettled(p.app(), 4, 0)
	})
	shared.run("so do a Job's", func(t *testing.T, p pool) {
		p.createJob(t, 4, p.smallAndLarge()...)
		p.WaitSettled(p.app(), 4, 0)
	})

	shared.StartEvenkeel(tc.PluginConfig(spread.Name, "{workloadAware: false}"))
	shared.run("without workloadAware the scores lead into the dead end", func(_ *testing.T, p pool) {
		p.CreateDeployment(tc.Deployment(p.name, 4, p.smallAndLarge()...))
		p.WaitSettled(p.app(), 2, 2)
	})
}

func TestWorkloadHardSpreadTimeout(t *testing.T) {
	const zone = v1.LabelTopologyZone
	shared := newPools(t)
	shared.StartEvenkeel("")
	// The third zone has room for one pod.
	create := func(p pool, n int, timeout string, options ...tc.PodOption) {
		p.CreatePods(tc.Pods(p.name, n, p.in(append(options,
			tc.Request(v1.ResourceCPU, "1"), tc.HardSpread(zone, 1), tc.Annotation(wellknown.HardSpreadTimeoutAnnotation, timeout))...)...)...)
	}
	addNodes := func(p pool) {
		p.addNodes("ab", 1)
		p.addNodes("c", 1, cpus("1"))
	}

	shared.run("W10 a full zone", func(t *testing.T, p pool) {
		addNodes(p)
		create(p, 9, "4s")
		p.WaitSettled(p.app(), 9, 0)
		assert.Equal(t, tc.Counts{"a": 4, "b": 4, "c": 1}, p.byZone())
		p.Wait("an event on each pod that timed out", func() error {
			if events := p.Events("", spread.ReasonHardSpreadTimedOut); len(events) != 4 {
				return fmt.Errorf("there are %d", len(events))
			}
			return nil
		})
		for _, event := range p.Events("", spread.ReasonHardSpreadTimedOut) {
			assert.GreaterOrEqual(t, event.EventTime.Sub(p.GetPod(tc.Pod(event.InvolvedObject.Name)).CreationTimestamp.Time), 4*time.Second)
		}
	})
	shared.run("the status names the timeout, which can be changed", func(t *testing.T, p pool) {
		addNodes(p)
		create(p, 6, "1h")
		p.WaitSettled(p.app(), 5, 1)
		assert.Equal(t, tc.Counts{"a": 2, "b": 2, "c": 1}, p.byZone())
		for _, pod := range p.ListPods(p.app()) {
			if pod.Spec.NodeName == "" {
				p.WaitUnschedulable(pod, "the hard spread constraints turn soft at")
				p.UpdatePod(pod, tc.Annotation(wellknown.HardSpreadTimeoutAnnotation, "soon"))
				p.WaitEvent(pod.Name, spread.ReasonInvalidHardSpreadTimeout, `"soon"`)
				p.UpdatePod(pod, tc.Annotation(wellknown.HardSpreadTimeoutAnnotation, "0s"))
			}
		}
		p.WaitSettled(p.app(), 6, 0)
	})
	shared.run("preemption comes first", func(t *testing.T, p pool) {
		addNodes(p)
		victim := p.fill(p.node('c', 0), "1")
		create(p, 3, "0s", p.Priority(1000))
		p.WaitSettled(p.app(), 3, 0)
		assert.Equal(t, tc.Counts{"a": 1, "b": 1, "c": 1}, p.byZone())
		p.WaitPodGone(victim)
	})

	shared.StartEvenkeel(tc.ConfigHeader + `profiles: [{schedulerName: evenkeel, plugins: {postFilter: {disabled: [{name: "*"}]}}}]`)
	shared.run("in a profile without preemption", func(_ *testing.T, p pool) {
		addNodes(p)
		create(p, 6, "1s")
		p.WaitSettled(p.app(), 6, 0)
	})
}

// The built-in roles do not cover Deployments and Jobs.
func TestWorkloadWithTheStockSchedulersPermissions(t *testing.T) {
	shared := newPools(t)
	spec, err := controlplane.Evenkeel(nil)
	require.NoError(t, err)
	config := rest.CopyConfig(shared.Config)
	config.Impersonate.UserName = user.KubeScheduler
	shared.sched, err = controlplane.StartScheduler(shared.Ctx, config, spec)
	require.NoError(t, err)
	t.Cleanup(shared.sched.Stop)

	shared.run("a Job's pods are placed one by one", func(t *testing.T, p pool) {
		p.createJob(t, 4, p.smallAndLarge()...)
		p.WaitSettled(p.app(), 2, 2)
	})
	shared.run("a ReplicaSet's are not", func(_ *testing.T, p pool) {
		p.CreateDeployment(tc.Deployment(p.name, 4, p.smallAndLarge()...))
		p.WaitSettled(p.app(), 4, 0)
	})
	shared.run("a rollout ends", func(_ *testing.T, p pool) {
		p.WaitRolledOut(p.rollOutIntoNewZone("100%", "0", func(*appsv1.Deployment) {}))
	})
}

func TestWorkloadSimulateNamesTheTimersThatItDidNotSitOut(t *testing.T) {
	step := reportCLI(t).simulate(t, "testdata/simulate/timeouts.yaml").Runs[0].Steps[0]
	assert.Equal(t, [2]int{1, 2}, [2]int{reportWorkload(t, step, "patient").Bound, reportWorkload(t, step, "hasty").Bound})
	assert.Equal(t, []string{
		"Deployment default/patient: the simulation did not sit out the evenkeel.dev/hard-spread-timeout of 1h, after which 1 pending pod may be placed",
	}, step.Notes)
}

func restart(d *appsv1.Deployment) {
	d.Spec.Template.Annotations = map[string]string{"restarted": time.Now().Format(time.RFC3339Nano)}
}
