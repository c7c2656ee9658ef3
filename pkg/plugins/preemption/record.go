package preemption

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"evenkeel.dev/evenkeel/internal/placement/harm"
)

const (
	// After a failed eviction a pod waits firstRetry, and twice as long each time up to lastRetry.
	firstRetry = time.Second
	lastRetry  = time.Minute

	// After maxRounds of evictions that brought it no room a pod pauses for firstPause, and twice as
	// long after each further round up to lastPause.
	maxRounds  = 3
	firstPause = 2 * time.Minute
	lastPause  = 30 * time.Minute
)

// A phase is how far a pending pod has got with its evictions.
//
//	from        when                                         to
//	(new)       the pod has a nominated node already         inherited
//	(new)       it has none                                  idle
//	any         a decision has victims                       evicting
//	any         an eviction fails                            failed
//	inherited,  a decision has no victims, and does not      idle
//	evicting    keep the nomination
type phase int

const (
	// idle pods have no round under way. One may still be nominated, to room that is coming free anyway.
	idle phase = iota
	// inherited pods were nominated by an earlier leader, so their victims are not known.
	inherited
	// evicting pods have begun a round, and wait for its room.
	evicting
	// failed pods could not evict some victim of their last round.
	failed
)

// A record is what we remember of a pending pod between its scheduling cycles. Only its methods
// change its phase.
type record struct {
	phase      phase
	nomination nomination
	history    history
	backOff    backOff
	wakeUp     wakeUp
	// displaceUntil is when the pod stops displacing placeholders. It is zero until the pod has tried.
	displaceUntil time.Time
}

// A nomination is the room that a pod waits for.
type nomination struct {
	// node is empty if there is none.
	node string
	// victims are those of the last round. awaited has every pod whose room the pod counts on.
	victims []types.UID
	awaited []podRef
	// behindNomineesSince is zero unless the room is free, and the pod waits only for other nominated pods.
	behindNomineesSince time.Time
}

// history is what a pod's rounds have come to.
type history struct {
	// rounds leaves out those that failed, and those whose room went to a pod of higher priority.
	rounds int
	// failures counts the rounds in a row in which an eviction failed.
	failures int
	// freedRoom is true if those rounds, or the present one, have evicted somebody.
	freedRoom bool
}

// A backOff keeps a pod from evicting until a time. reason says why to a user.
type backOff struct {
	until  time.Time
	reason string
}

// A wakeUp says when the sweep has a pod tried again: at a time, when the awaited pods have gone, or
// when what protects its candidates changes.
type wakeUp struct {
	// armed is false once the pod has been woken, and for a pod that the queue's own events will wake.
	armed bool
	at    time.Time
	// budgets and tolerations are those that blocked the pod's last decision, and blocked is its message.
	budgets     []*policyv1.PodDisruptionBudget
	tolerations *harm.Tolerations
	blocked     string
}

func newRecord(pod *v1.Pod) record {
	if node := pod.Status.NominatedNodeName; node != "" {
		return record{phase: inherited, nomination: nomination{node: node}}
	}
	return record{}
}

// isEmpty reports whether the record holds nothing that a decision to do nothing would have to clear.
func (r *record) isEmpty() bool {
	return r.nomination.node == "" && r.wakeUp.blocked == "" && !r.wakeUp.armed
}

func (r *record) backsOff(now time.Time) bool { return now.Before(r.backOff.until) }

// evicted reports whether the departing pod is a victim of the last round.
func (r *record) evicted(d departure) bool {
	return r.phase == inherited && d.preempted || slices.Contains(r.nomination.victims, d.info.GetPod().UID)
}

// awaits reports whether the nomination counts on the departing pod's room.
func (r *record) awaits(d departure) bool {
	return r.phase == inherited || slices.Contains(r.nomination.awaited, refOf(d.info.GetPod()))
}

// pauseAfter returns how long the pod must evict nobody, now that it has lost a nomination.
func (r *record) pauseAfter(lost loss) time.Duration {
	if lost == notLost || lost == outranked || r.phase != evicting || r.history.rounds < maxRounds {
		return 0
	}
	return doubled(firstPause, r.history.rounds-maxRounds, lastPause)
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 16), limit)
}

// decided takes in a decision that is being carried out. tolerations are those that it was made under.
func (r *record) decided(d *Decision, displacing bool, tolerations *harm.Tolerations, now time.Time) {
	r.nomination.node = d.Node
	if r.backsOff(now) {
		return // The back-off has set when to retry. It may have begun while the decision was being made.
	}
	if pause := r.pauseAfter(d.lost); pause > 0 {
		r.backOff = backOff{now.Add(pause), d.Message}
	}
	if !d.kept {
		r.endRound(d.lost)
	}
	if len(d.Victims) > 0 {
		r.beginRound(d.Victims)
	}

	r.nomination.awaited = nil
	for _, pod := range slices.Concat(d.Victims, d.Leaving) {
		r.nomination.awaited = append(r.nomination.awaited, refOf(pod))
	}
	if !d.behindNominees {
		r.nomination.behindNomineesSince = time.Time{}
	} else if r.nomination.behindNomineesSince.IsZero() {
		r.nomination.behindNomineesSince = now
	}

	r.wakeUp = wakeUp{armed: displacing || d.waitsForUs(), at: d.retryAt, budgets: d.blocking}
	if d.blocked {
		r.wakeUp.blocked, r.wakeUp.tolerations = d.Message, tolerations
	}
	switch {
	case displacing && d.Node == "":
		r.displaceUntil, r.wakeUp.at = now, now // The pod can run elsewhere, so let it at once.
	case displacing:
		r.displaceUntil = d.retryAt
	}
}

func (r *record) beginRound(victims []*v1.Pod) {
	if r.phase != failed {
		r.history.failures, r.history.freedRoom = 0, false
	}
	r.phase = evicting
	r.history.rounds++
	for _, victim := range victims {
		r.nomination.victims = append(r.nomination.victims, victim.UID)
	}
}

// endRound gives up the nomination that the pod had. A failed pod stays so until its next round.
func (r *record) endRound(lost loss) {
	if r.phase == evicting && lost == outranked {
		r.history.rounds--
	}
	if r.phase != failed {
		r.phase = idle
	}
	r.nomination.victims = nil
}

func (r *record) victimEvicted() { r.history.freedRoom = true }

// evictionFailed begins a back-off, and returns its reason. That is empty if another victim of the
// same round has failed already.
func (r *record) evictionFailed(victim *v1.Pod, err error, now time.Time) string {
	if r.backsOff(now) {
		return ""
	}
	if r.phase == evicting {
		r.history.rounds--
	}
	delay := doubled(firstRetry, r.history.failures, lastRetry)
	r.phase = failed
	r.history.failures++
	r.backOff = backOff{now.Add(delay), fmt.Sprintf("could not evict %s, retrying in %v: %v", nameOf(victim), delay, err)}
	r.wakeUp.armed, r.wakeUp.at, r.displaceUntil = true, r.backOff.until, now
	return r.backOff.reason
}
