package upstream

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// dead is a transport that sends nothing, and fails with its own name.
type dead string

func (d dead) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.New(string(d)) }

func TestOnlyTheCoreGroupGoesThroughTheWrappedTransport(t *testing.T) {
	client, err := kubernetes.NewForConfig(&rest.Config{Host: "127.0.0.1", Transport: dead("original")})
	require.NoError(t, err)
	require.NoError(t, WrapCoreTransport(client, func(http.RoundTripper) http.RoundTripper { return dead("wrapped") }))
	require.ErrorContains(t, client.CoreV1().Pods("default").Bind(t.Context(), &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, metav1.CreateOptions{}), "wrapped")
	require.ErrorContains(t, client.CoordinationV1().Leases("default").Delete(t.Context(), "lease", metav1.DeleteOptions{}), "original")
}
