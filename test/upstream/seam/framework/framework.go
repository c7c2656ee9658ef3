// Package framework stands in for k8s.io/kubernetes/test/integration/framework in upstream's tests.
// Most of their cases start an API server, so it leaves out the parts of one that they never use.
package framework

import (
	"context"
	"os"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/controlplane"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"
	upstream "k8s.io/kubernetes/test/integration/framework"
)

type (
	// TearDownFunc is upstream's.
	TearDownFunc = upstream.TearDownFunc
	// TestServerSetup is upstream's.
	TestServerSetup = upstream.TestServerSetup
)

// These are upstream's.
var (
	CreateNamespaceOrDie = upstream.CreateNamespaceOrDie
	DeleteNamespaceOrDie = upstream.DeleteNamespaceOrDie
	EtcdMain             = upstream.EtcdMain
	SharedEtcd           = upstream.SharedEtcd
)

// StartTestServer starts upstream's server without the OpenAPI documents, the built-in roles and
// priority and fairness. The last two do not apply to the client that it returns, which is in
// system:masters. The servers of one process share a certificate.
func StartTestServer(ctx context.Context, t testing.TB, setup TestServerSetup) (kubernetes.Interface, *rest.Config, TearDownFunc) {
	lean := setup
	lean.ModifyServerRunOptions = func(opts *options.ServerRunOptions) {
		opts.Features.EnablePriorityAndFairness = false
		opts.SecureServing.ServerCert.FixtureDirectory = os.TempDir()
		if setup.ModifyServerRunOptions != nil {
			setup.ModifyServerRunOptions(opts)
		}
	}
	lean.ModifyServerConfig = func(config *controlplane.Config) {
		config.ControlPlane.Generic.SkipOpenAPIInstallation = true
		config.ControlPlane.Generic.DisabledPostStartHooks.Insert(rbacrest.PostStartHookName)
		if setup.ModifyServerConfig != nil {
			setup.ModifyServerConfig(config)
		}
	}
	return upstream.StartTestServer(ctx, t, lean)
}
