package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
	workloadrule "evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

// claimPlugins refuse a pod whose claims they cannot find.
var claimPlugins = []string{names.VolumeBinding, names.VolumeRestrictions, names.VolumeZone, names.NodeVolumeLimits, names.DynamicResources}

func (a *auditor) hpaHeadroom(ctx context.Context, r *recorder) {
	if missing := a.Missing[snapshot.Pods]; missing != nil {
		r.skipMissing(snapshot.Pods, missing)
		// Files may show a cluster that has no pods yet. What its empty nodes cannot hold is still a finding.
		if !errors.Is(missing, snapshot.ErrAbsent) {
			return
		}
	}
	for _, h := range a.autoscalers {
		if h.switchedOff() || ctx.Err() != nil {
			continue
		}
		if err := a.checkHeadroom(ctx, r, h); err != nil {
			r.skipObject(h.object, err.Error())
		}
	}
}

func (a *auditor) checkHeadroom(ctx context.Context, r *recorder, h *autoscaler) error {
	if h.target == nil || h.target.samplePod() == nil {
		return fmt.Errorf("neither its target %s nor a pod of it was found", h.targetRef.arg())
	}
	pod := h.target.samplePod()
	if h.target.template != nil && metav1.GetControllerOfNoCopy(pod) == nil {
		pod = h.target.fromTemplate()
	}
	placed := len(h.target.bound())
	wanted := int(h.Spec.MaxReplicas) - placed
	if wanted <= 0 {
		return nil
	}
	scheduler, err := a.scheduler()
	if err != nil {
		return err
	}
	room, err := scheduler.ProfileFor(pod).Room(ctx, pod, wanted)
	if err != nil || room.Copies == wanted {
		return err
	}
	blamesClaims := slices.ContainsFunc(room.Obstacles, func(o offline.Obstacle) bool { return slices.Contains(claimPlugins, o.Plugin) })
	if missingData := a.missingClaimData(pod); missingData != "" && blamesClaims {
		return errors.New(missingData)
	}
	if err := a.roomNotKnown(); err != nil {
		return err
	}
	if node := a.nodeByName[pod.Spec.NodeName]; node != nil && isVirtual(node) {
		return fmt.Errorf("its pods run on the virtual node %s, and such nodes do not show their room", node.Name)
	}
	if _, err := a.measure(a.meter(), pod); err != nil {
		return err
	}

	fit := placed + room.Copies
	message := fmt.Sprintf("Only %d of the %d replicas that maxReplicas allows fit: %s has %d on nodes, and there is room for %d more",
		fit, h.Spec.MaxReplicas, h.targetRef.arg(), placed, room.Copies)
	if room.OnPlaceholders > 0 {
		message += fmt.Sprintf(", %d of them once placeholders make way", room.OnPlaceholders)
	}
	if len(room.Obstacles) > 0 {
		message += ". The next is refused: " + describeObstacles(room.Obstacles)
	}
	r.find(Warning, h.object, message+".", h.makeRoom(pod, fit))
	return nil
}

// describeObstacles lists why nodes refuse the next replica. Nodes that the pod may use come first, because
// those are the kind to add.
func describeObstacles(obstacles []offline.Obstacle) string {
	var near, barred []string
	for _, o := range obstacles {
		text := fmt.Sprintf("%d %s", o.Nodes, o.Reason)
		if slices.Contains([]string{names.NodeAffinity, names.TaintToleration, density.TaintTolerationName}, o.Plugin) {
			barred = append(barred, text)
		} else {
			near = append(near, text)
		}
	}
	return few(append(near, barred...))
}

func (h *autoscaler) makeRoom(pod *v1.Pod, fit int) fix {
	short := int64(h.Spec.MaxReplicas) - int64(fit)
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	var totals []string
	if cpu := requests.Cpu(); !cpu.IsZero() && cpu.Mul(short) {
		totals = append(totals, cpu.String()+" CPU")
	}
	if memory := requests.Memory(); !memory.IsZero() && memory.Mul(short) {
		totals = append(totals, resource.NewQuantity(memory.Value(), resource.BinarySI).String()+" of memory")
	}
	addNodes := "Add nodes for " + phrase.Count(short, "more replica")
	if len(totals) > 0 {
		addNodes += ", " + strings.Join(totals, " and ") + " in all"
	}
	// A StatefulSet scales down by ordinal, whichever of its pods are Pending.
	losesReplica := h.target.kind == kindStatefulSet && int(h.replicas) > fit && slices.ContainsFunc(h.target.bound(), func(pod *v1.Pod) bool {
		ordinal, _ := workloadrule.OrdinalOf(pod)
		return ordinal >= fit
	})
	if fit == 0 || losesReplica {
		return advice.of(comment(addNodes+". To see what keeps the pods out:"), h.scaleArg().kubectl("describe"))
	}
	return h.limit(fit).after(comment(fmt.Sprintf("%s. If no node autoscaler will, you may instead lower maxReplicas to the %d that fit:", addNodes, fit)))
}
