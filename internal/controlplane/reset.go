package controlplane

import (
	"context"
	"fmt"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Revision returns etcd's latest revision, for DeleteCreatedAfter.
func (cp *ControlPlane) Revision() int64 { return cp.etcd.etcd.Server.KV().Rev() }

// DeleteCreatedAfter removes from etcd every object that was created after a revision, whatever its
// finalizers and grace period. Stop the controllers and schedulers first.
func (cp *ControlPlane) DeleteCreatedAfter(ctx context.Context, revision int64) error {
	server := cp.etcd.etcd.Server
	created, err := server.Range(ctx, &etcdserverpb.RangeRequest{
		Key: []byte(etcdPrefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(etcdPrefix)),
		KeysOnly: true, MinCreateRevision: revision + 1,
	})
	if err != nil {
		return fmt.Errorf("listing the keys in etcd: %w", err)
	}
	// The API server's caches expect a revision for each change, so the keys go one by one.
	for _, entry := range created.Kvs {
		if _, err := server.DeleteRange(ctx, &etcdserverpb.DeleteRangeRequest{Key: entry.Key}); err != nil {
			return fmt.Errorf("deleting %s from etcd: %w", entry.Key, err)
		}
	}
	return nil
}
