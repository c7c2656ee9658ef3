package startup

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	clocktesting "k8s.io/utils/clock/testing"
)

// hastyClock passes at once any time that is waited for.
type hastyClock struct{ *clocktesting.FakeClock }

func newHastyClock() hastyClock { return hastyClock{clocktesting.NewFakeClock(time.Unix(1e9, 0))} }

func (c hastyClock) After(d time.Duration) <-chan time.Time {
	defer c.Step(d)
	return c.FakeClock.After(d)
}

func clientOf(t *testing.T, handler http.HandlerFunc) rest.Interface {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}).RESTClient()
}

func reply(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // The client's result shows whether it arrived.
}

// logged returns a context, and what has been logged through it.
func logged(t *testing.T) (context.Context, func() string) {
	logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(0)))
	return klog.NewContext(t.Context(), logger), logger.GetSink().(ktesting.Underlier).GetBuffer().String
}

func TestServedVersion(t *testing.T) {
	for _, test := range []struct {
		name string
		info apiversion.Info
		want string
	}{
		{"upstream", apiversion.Info{Major: "1", Minor: "34", GitVersion: "v1.34.3", EmulationMajor: "1", EmulationMinor: "34"}, "1.34"},
		{"EKS", apiversion.Info{Major: "1", Minor: "35+", GitVersion: "v1.35.2-eks-4096722", EmulationMajor: "1", EmulationMinor: "35+"}, "1.35"},
		{"GKE", apiversion.Info{Major: "1", Minor: "36", GitVersion: "v1.36.1-gke.1002000"}, "1.36"},
		{"only a git version", apiversion.Info{GitVersion: "v1.34.1+k3s1"}, "1.34"},
		{"a pre-release is its version", apiversion.Info{GitVersion: "v1.36.0-rc.1"}, "1.36"},
		{"one that emulates", apiversion.Info{Major: "1", Minor: "37", GitVersion: "v1.37.2", EmulationMajor: "1", EmulationMinor: "35"}, "1.35"},
		{"an unstamped build", apiversion.Info{Major: "1", Minor: "37", GitVersion: "v0.0.0-master+$Format:%H$"}, "1.37"},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, err := servedVersion(test.info)
			require.NoError(t, err)
			assert.Equal(t, test.want, got.String())
		})
	}
	_, err := servedVersion(apiversion.Info{GitVersion: "v0.0.0"})
	require.ErrorIs(t, err, ErrNoVersion)
}

func TestMatch(t *testing.T) {
	binary := version.MustParse("v1.37.2+evenkeel.dev")
	for server, want := range map[string]string{"1.34": "1.34", "1.36": "1.36", "1.37": "1.37", "1.38": "1.37", "2.0": "1.37"} {
		got, err := Match(binary, version.MustParse(server))
		require.NoError(t, err)
		assert.Equal(t, want, got.String())
	}
	_, err := Match(binary, version.MustParse("1.33"))
	require.EqualError(t, err, "the API server is Kubernetes 1.33, which is too old: this scheduler serves 1.34 to 1.37")
}

func TestServerVersion(t *testing.T) {
	for _, test := range []struct {
		name string
		// The server gives this status for so many requests, a second apart, and then its version.
		status, times int
		givesUp       bool
		logLines      int
	}{
		{name: "at once"},
		{name: "after a long outage", status: http.StatusServiceUnavailable, times: 100, logLines: 4},
		{name: "once the credentials work", status: http.StatusUnauthorized, times: 25, logLines: 1},
		{name: "once the server has loaded its roles", status: http.StatusForbidden, times: 5, logLines: 1},
		{name: "never, from a server that keeps it secret", status: http.StatusForbidden, times: 100, givesUp: true, logLines: 1},
		{name: "never, from a proxy that lacks the path", status: http.StatusNotFound, times: 100, givesUp: true, logLines: 1},
		{name: "never, from what is not JSON", status: http.StatusOK, times: 100, givesUp: true, logLines: 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			var requests atomic.Int32
			client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
				if int(requests.Add(1)) <= test.times {
					reply(w, test.status, "no")
				} else {
					reply(w, http.StatusOK, `{"gitVersion": "v1.35.0"}`)
				}
			})
			ctx, log := logged(t)
			got, err := ServerVersion(ctx, client, newHastyClock())
			if test.givesUp {
				require.ErrorIs(t, err, ErrNoVersion)
			} else {
				require.NoError(t, err)
				assert.Equal(t, "1.35", got.String())
			}
			assert.Equal(t, test.logLines, strings.Count(log(), "Waiting for the API server"))
		})
	}
}

// scriptedFactory reports one state of its caches after another.
type scriptedFactory struct {
	informers.SharedInformerFactory
	states []map[reflect.Type]bool
}

func (f *scriptedFactory) WaitForCacheSync(<-chan struct{}) map[reflect.Type]bool {
	state := f.states[0]
	f.states = f.states[1:]
	return state
}

func TestWatchCaches(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api/v1":
			reply(w, http.StatusOK, `{"resources": [{"name": "pods/status", "kind": "Pod"}, {"name": "pods", "kind": "Pod"}]}`)
		case "/apis/apps/v1":
			reply(w, http.StatusOK, `{"resources": [{"name": "daemonsets", "kind": "DaemonSet"}]}`)
		case "/api/v1/pods":
			reply(w, http.StatusOK, `{}`)
		case "/apis/resource.k8s.io/v1":
			reply(w, http.StatusNotFound, "")
		default:
			reply(w, http.StatusForbidden, "")
		}
	})
	pods, daemonSets := reflect.TypeFor[*v1.Pod](), reflect.TypeFor[*appsv1.DaemonSet]()

	t.Run("says what it waits for until all have synced", func(t *testing.T) {
		factory := &scriptedFactory{states: []map[reflect.Type]bool{
			{}, {pods: false, daemonSets: false}, {pods: false, daemonSets: true}, {pods: true, daemonSets: true},
		}}
		ctx, log := logged(t)
		require.NoError(t, WatchCaches(ctx, factory, client, newHastyClock()))
		assert.Empty(t, factory.states)
		assert.Regexp(t, `^ERROR .*allowed to list and watch.* resources="daemonsets.apps"\nINFO .* kinds="Pod"\n$`, log())
	})

	t.Run("fails on a group or a kind that is not served", func(t *testing.T) {
		factory := &scriptedFactory{states: []map[reflect.Type]bool{
			{daemonSets: false, reflect.TypeFor[*resourcev1.ResourceClaim](): false, reflect.TypeFor[*appsv1.StatefulSet](): false},
		}}
		err := WatchCaches(t.Context(), factory, client, newHastyClock())
		require.EqualError(t, err, "the API server does not serve ResourceClaim (resource.k8s.io/v1), StatefulSet (apps/v1)")
	})

	t.Run("takes an outage for neither", func(t *testing.T) {
		down := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusServiceUnavailable, "") })
		ctx, log := logged(t)
		require.NoError(t, WatchCaches(ctx, &scriptedFactory{states: []map[reflect.Type]bool{{pods: false}, {pods: true}}}, down, newHastyClock()))
		assert.Regexp(t, `^INFO .* kinds="Pod"\n$`, log())
	})
}
