package upstream

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
)

// maxChanges bounds the names that are kept while nobody takes them, as on a standby.
const maxChanges = 1 << 15

// Changes is the scheduler's cache, and tells which nodes differ between one snapshot and a later one. The
// snapshot has that knowledge only as a generation in each node, which takes a pass over all nodes to read.
type Changes struct {
	schedcache.Cache

	// mu spans each change and each update of the snapshot, so that a name is shown with its change.
	mu sync.Mutex
	// pending are the nodes that have changed since the snapshot was updated, and shown those before that.
	pending, shown sets.Set[string]
	// lost is true until the first Take, since the cache may have had nodes before it was replaced.
	lost bool
}

// FollowChanges replaces the scheduler's cache. Call it before the scheduler runs.
func FollowChanges(sched *scheduler.Scheduler) *Changes {
	c := &Changes{Cache: sched.Cache, pending: sets.New[string](), shown: sets.New[string](), lost: true}
	sched.Cache = c
	return c
}

// Take returns the nodes that were added to, changed in or removed from the snapshot since the last call, and
// perhaps others. If all is true, any node may have been. Call it between updates of the snapshot.
func (c *Changes) Take() (names sets.Set[string], all bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	names, all = c.shown, c.lost || len(c.shown) >= maxChanges
	c.shown, c.lost = sets.New[string](), false
	return names, all
}

// UpdateSnapshot implements the cache's method, as do the methods below.
func (c *Changes) UpdateSnapshot(logger klog.Logger, snapshot *schedcache.Snapshot) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A set that is full may have missed a name. Then shown is full too, which Take sees.
	for name := range c.pending {
		note(c.shown, name)
	}
	if len(c.pending) > 0 {
		c.pending = sets.New[string]()
	}
	return c.Cache.UpdateSnapshot(logger, snapshot)
}

func note(names sets.Set[string], name string) {
	if len(names) < maxChanges && name != "" {
		names.Insert(name)
	}
}

// changeNode takes the lock, and returns the function that releases it.
func (c *Changes) changeNode(name string) (done func()) {
	c.mu.Lock()
	note(c.pending, name)
	return c.mu.Unlock
}

// changePod is changeNode for a pod's node, and for the one where the cache has it. A pod can be bound
// elsewhere than it was assumed.
func (c *Changes) changePod(pod *v1.Pod) (done func()) {
	done = c.changeNode(pod.Spec.NodeName)
	if cached, err := c.GetPod(pod); err == nil {
		note(c.pending, cached.Spec.NodeName)
	}
	return done
}

// AssumePod notes the pod's node.
func (c *Changes) AssumePod(logger klog.Logger, pod *v1.Pod) error {
	defer c.changeNode(pod.Spec.NodeName)()
	return c.Cache.AssumePod(logger, pod)
}

// ForgetPod notes the pod's node.
func (c *Changes) ForgetPod(logger klog.Logger, pod *v1.Pod) error {
	defer c.changePod(pod)()
	return c.Cache.ForgetPod(logger, pod)
}

// RemoveAssumedPod notes the pod's node.
func (c *Changes) RemoveAssumedPod(logger klog.Logger, pod *v1.Pod) error {
	defer c.changePod(pod)()
	return c.Cache.RemoveAssumedPod(logger, pod)
}

// AddPod notes the pod's node.
func (c *Changes) AddPod(logger klog.Logger, pod *v1.Pod) error {
	defer c.changePod(pod)()
	return c.Cache.AddPod(logger, pod)
}

// UpdatePod notes the pod's node.
func (c *Changes) UpdatePod(logger klog.Logger, oldPod, newPod *v1.Pod) error {
	defer c.changePod(oldPod)()
	return c.Cache.UpdatePod(logger, oldPod, newPod)
}

// RemovePod notes the pod's node.
func (c *Changes) RemovePod(logger klog.Logger, pod *v1.Pod) error {
	defer c.changePod(pod)()
	return c.Cache.RemovePod(logger, pod)
}

// AddNode notes the node.
func (c *Changes) AddNode(logger klog.Logger, node *v1.Node) {
	defer c.changeNode(node.Name)()
	c.Cache.AddNode(logger, node)
}

// UpdateNode notes the node.
func (c *Changes) UpdateNode(logger klog.Logger, oldNode, newNode *v1.Node) {
	defer c.changeNode(newNode.Name)()
	c.Cache.UpdateNode(logger, oldNode, newNode)
}

// RemoveNode notes the node.
func (c *Changes) RemoveNode(logger klog.Logger, node *v1.Node) error {
	defer c.changeNode(node.Name)()
	return c.Cache.RemoveNode(logger, node)
}
