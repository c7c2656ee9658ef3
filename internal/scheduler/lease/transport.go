package lease

import (
	"io"
	"net/http"
)

// transport holds writes back. It comes after the client's rate limiter, and sees each of its retries.
type transport struct {
	next http.RoundTripper
	lock *fencedLock
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.next.RoundTrip(request)
	}
	hasBody := request.Body != nil && request.Body != http.NoBody
	if err := t.lock.waitUntilMayWrite(request.Context()); err != nil {
		if hasBody {
			_ = request.Body.Close() // A RoundTripper must, and the request has failed anyway.
		}
		return nil, err
	}
	if !hasBody {
		return t.next.RoundTrip(request)
	}
	checked := *request
	checked.Body = checkedBody{request.Body, t.lock}
	if request.GetBody != nil {
		checked.GetBody = func() (io.ReadCloser, error) {
			body, err := request.GetBody()
			if err != nil {
				return nil, err
			}
			return checkedBody{body, t.lock}, nil
		}
	}
	return t.next.RoundTrip(&checked)
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// checkedBody checks the lease again as a request goes onto the wire, which may be after a long wait
// for credentials or a connection. The API server does not act on a request whose body breaks off.
type checkedBody struct {
	io.ReadCloser
	lock *fencedLock
}

func (b checkedBody) Read(buffer []byte) (int, error) {
	if ok, _ := b.lock.mayWrite(); !ok {
		return 0, errLapsed
	}
	return b.ReadCloser.Read(buffer)
}
