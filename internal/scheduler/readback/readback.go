// Package readback finds out what became of a write to a pod. An error does not say: the write may
// have been stored, and only its reply lost.
package readback

import (
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

var backoff = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 2 * time.Second, Steps: math.MaxInt32}

// Refused reports whether the API server turned a request down, and would do so again.
func Refused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	switch code := status.Status().Code; code {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return false
	default:
		return code >= http.StatusBadRequest && code < http.StatusInternalServerError
	}
}

// Pod returns a pod as it is stored, or nil if it is gone or has been recreated under its name. It
// asks until the API server answers or ctx ends.
func Pod(ctx context.Context, pods corev1client.PodInterface, name string, uid types.UID) (*v1.Pod, error) {
	for delay := backoff.DelayFunc(); ; {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err), err == nil && pod.UID != uid:
			return nil, nil
		case err == nil:
			return pod, nil
		case Refused(err):
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(delay()):
		}
	}
}
