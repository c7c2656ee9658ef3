package simulate

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/controller/job"

	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	"evenkeel.dev/evenkeel/internal/controlplane"
)

// Series runs one small scenario after another on the same etcd and API server, whose start costs
// more than such a scenario does. Like Run, it needs the process to itself.
type Series struct {
	plane *controlplane.ControlPlane
	// empty is etcd's revision before the first scenario.
	empty   int64
	applier *applier
	// jobDelays has the values that the Job controller's delays had before the series.
	jobDelays map[*time.Duration]time.Duration
}

// End is the state in which a scenario left the cluster.
type End struct {
	Run   report.Run
	Nodes []*v1.Node
	Pods  []*v1.Pod
}

// StartSeries starts the control plane, which runs until Stop.
func StartSeries(ctx context.Context) (*Series, error) {
	plane, err := controlplane.Start(ctx)
	if err != nil {
		return nil, err
	}
	c := &cluster{plane: plane}
	if err := c.connect(); err != nil {
		return nil, errors.Join(err, plane.Stop())
	}
	s := &Series{plane: plane, empty: plane.Revision(), applier: c.applier, jobDelays: map[*time.Duration]time.Duration{}}
	for _, delay := range []*time.Duration{&job.DefaultJobPodFailureBackOff, &job.MaxJobPodFailureBackOff, &job.SyncJobBatchPeriod} {
		s.jobDelays[delay], *delay = *delay, time.Millisecond
	}
	return s, nil
}

// Stop ends the control plane.
func (s *Series) Stop() error {
	for delay, before := range s.jobDelays {
		*delay = before
	}
	return s.plane.Stop()
}

// Run takes a scheduler through the steps, on an empty cluster with new controllers. With a
// NotQuietError it also returns the cluster as it then was.
func (s *Series) Run(ctx context.Context, scheduler Scheduler, steps []scenario.Step, stepTimeout time.Duration) (End, error) {
	if err := s.plane.DeleteCreatedAfter(ctx, s.empty); err != nil {
		return End{}, err
	}
	clear(s.applier.lastApplied)
	c := &cluster{
		scheduler: scheduler, options: Options{Steps: steps, StepTimeout: stepTimeout},
		plane: s.plane, client: s.applier.client, applier: s.applier, everCordoned: sets.New[types.UID](),
		wrapControllers: func(next http.RoundTripper) http.RoundTripper { return eventDropper{next} },
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	run, err := c.runSteps(ctx)
	if c.stop == nil {
		return End{}, err
	}
	defer c.stop()
	return End{Run: run, Nodes: c.view.nodes.list(), Pods: c.view.pods.list()}, err
}

// eventDropper answers the write of an Event itself. The controllers have no option to record none.
type eventDropper struct{ next http.RoundTripper }

func (d eventDropper) RoundTrip(request *http.Request) (*http.Response, error) {
	// The path is /api/v1/namespaces/NAMESPACE/events, and may go on with a name.
	if path := strings.Split(request.URL.Path, "/"); request.Method == http.MethodGet || len(path) < 6 || path[5] != "events" {
		return d.next.RoundTrip(request)
	}
	return &http.Response{
		StatusCode: http.StatusOK,
		Header:     http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body:       io.NopCloser(strings.NewReader(`{"apiVersion": "v1", "kind": "Event"}`)),
		Request:    request,
	}, nil
}
