package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
)

const (
	progressPeriod = 250 * time.Millisecond
	// recentPeriod is how long ago a pod may have changed to count as still moving.
	recentPeriod = 15 * time.Second
)

type progress struct {
	step  string
	shown time.Time
}

func (c *cluster) announce(activity string) {
	if c.options.Progress == nil {
		return
	}
	c.progress.shown = time.Now()
	c.options.Progress(strings.Join(slices.DeleteFunc([]string{c.scheduler.Name, c.progress.step, activity}, isEmpty), ": "))
}

func isEmpty(text string) bool { return text == "" }

// showProgress reports the bound and pending pods, at most once in progressPeriod.
func (c *cluster) showProgress() {
	if c.options.Progress == nil || time.Since(c.progress.shown) < progressPeriod {
		return
	}
	bound, pending := 0, 0
	for _, pod := range c.view.pods.list() {
		if wantsNode(pod) {
			pending++
		} else if snapshot.IsActive(pod) {
			bound++
		}
	}
	c.announce(fmt.Sprintf("%d bound, %d pending", bound, pending))
}

// recentPods has the pods of the latest changes. The zero value is empty.
type recentPods struct {
	mu   sync.Mutex
	pods [256]struct {
		*v1.Pod
		at time.Time
	}
	next int
}

func (r *recentPods) add(pod *v1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pods[r.next].Pod, r.pods[r.next].at = pod, time.Now()
	r.next = (r.next + 1) % len(r.pods)
}

// stillMoving says why the cluster is not quiet: what is awaited, and whose pods change most.
func (c *cluster) stillMoving() string {
	recent := &c.view.recent
	recent.mu.Lock()
	defer recent.mu.Unlock()
	changes := map[string]int{}
	for _, pod := range recent.pods {
		if pod.Pod != nil && time.Since(pod.at) < recentPeriod {
			id := c.view.workloadOf(pod.Pod)
			changes[fmt.Sprintf("%s %s/%s", id.Kind, id.Namespace, id.Name)]++
		}
	}
	reasons := []string{cmp.Or(c.waitingFor, c.unfinished())}
	if len(changes) > 0 {
		busiest := slices.SortedFunc(maps.Keys(changes), func(a, b string) int { return cmp.Or(changes[b]-changes[a], cmp.Compare(a, b)) })
		reasons = append(reasons, "the latest changes were to pods of "+phrase.List(busiest, adopt.NamesInNote))
	}
	return cmp.Or(strings.Join(slices.DeleteFunc(reasons, isEmpty), "; "), "the controllers were still at work")
}
