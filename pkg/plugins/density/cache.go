package density

import (
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
)

// rulesCache holds the latest rules of each node. Informers never change an object in place, so a
// node at the same address is the same version of it.
type rulesCache struct {
	byName sync.Map
	// byAddress is a read-only copy of byName, which may be behind. Filter and Score look every node
	// up, and this way read neither the node nor a lock.
	byAddress atomic.Pointer[map[*v1.Node]*nodeRules]
	changed   atomic.Bool
}

func (c *rulesCache) get(node *v1.Node, daemons *catalog) *nodeRules {
	if byAddress := c.byAddress.Load(); byAddress != nil {
		if r := (*byAddress)[node]; r != nil && r.catalog == daemons {
			return r
		}
	}
	if cached, ok := c.byName.Load(node.Name); ok {
		if r := cached.(*nodeRules); r.node == node && r.catalog == daemons {
			return r
		}
	}
	return nil
}

func (c *rulesCache) put(r *nodeRules) {
	c.byName.Store(r.node.Name, r)
	c.changed.Store(true)
}

// refresh brings byAddress up to date, and drops the nodes that are gone. That cannot be left to a
// node's deletion event, because a cycle may still see the node after it.
func (c *rulesCache) refresh(exists func(name string) bool) {
	if !c.changed.Swap(false) {
		return
	}
	size := 0
	if old := c.byAddress.Load(); old != nil {
		size = len(*old)
	}
	byAddress := make(map[*v1.Node]*nodeRules, size)
	for name, cached := range c.byName.Range {
		if r := cached.(*nodeRules); exists(r.node.Name) {
			byAddress[r.node] = r
		} else {
			c.byName.Delete(name)
		}
	}
	c.byAddress.Store(&byAddress)
}
