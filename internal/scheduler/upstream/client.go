package upstream

import (
	"fmt"
	"net/http"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// WrapCoreTransport puts wrap around the requests that a finished client makes to the core API group.
// Call it before anything uses client.CoreV1.
func WrapCoreTransport(client kubernetes.Interface, wrap func(http.RoundTripper) http.RoundTripper) error {
	core, ok := client.CoreV1().RESTClient().(*rest.RESTClient)
	if !ok || core == nil || core.Client == nil || core.Client.Transport == nil {
		return fmt.Errorf("a %T has no HTTP transport", client)
	}
	// The other API groups share the original, and may be using it already.
	wrapped := *core.Client
	wrapped.Transport = wrap(wrapped.Transport)
	core.Client = &wrapped
	return nil
}
