package shared

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/informers"
	fwk "k8s.io/kube-scheduler/framework"
)

type handle struct {
	fwk.Handle
	factory informers.SharedInformerFactory
}

func (h handle) SharedInformerFactory() informers.SharedInformerFactory { return h.factory }

func TestAValueIsSharedWithinOneSchedulerUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		get := func(factory informers.SharedInformerFactory) *int {
			value, err := Get(ctx, handle{factory: factory}, func() (*int, error) { return new(int), nil })
			require.NoError(t, err)
			return value
		}
		one, other := informers.NewSharedInformerFactory(nil, 0), informers.NewSharedInformerFactory(nil, 0)
		first := get(one)
		assert.Same(t, first, get(one))
		assert.NotSame(t, first, get(other))
		stop()
		synctest.Wait()
		assert.Empty(t, values)
	})
}
