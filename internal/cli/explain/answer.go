package explain

import (
	"context"
	"io"

	"k8s.io/apimachinery/pkg/types"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// Answer is all that the command says. Its JSON is the output of `explain -o json`.
type Answer struct {
	// Workload is nil if a pod was asked about.
	Workload *Workload `json:"workload,omitempty"`
	// Report is nil for a workload that has no Pending pod.
	*Report
	Config input.Origin `json:"config"`
}

// answer explains the pod that ref names, or a Pending pod of the workload that it names.
func answer(ctx context.Context, cluster *snapshot.Cluster, cfg *input.Config, ref input.Reference) (a Answer, err error) {
	a.Config = cfg.Origin
	if err := checkRead(cluster); err != nil {
		return a, err
	}
	pod := types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
	if isWorkload(ref) {
		if a.Workload, err = describeWorkload(cluster, ref); err != nil || len(a.Workload.Pending) == 0 {
			return a, err
		}
		pod.Name = a.Workload.Pending[0]
	}
	a.Report, err = Explain(ctx, cluster, cfg.Scheduler, pod)
	return a, err
}

func isWorkload(ref input.Reference) bool { return ref.Kind != "" && ref.Kind != "Pod" }

func (a Answer) writeText(w io.Writer, all bool) error {
	p := &page{all: all}
	if a.Workload != nil {
		a.Workload.write(p)
		p.WriteString("\n")
	}
	if a.Report != nil {
		if err := WriteText(p, a.Report, all); err != nil {
			return err
		}
		p.WriteString("\n")
	}
	_, err := io.WriteString(w, p.String()+a.Config.String())
	return err
}
