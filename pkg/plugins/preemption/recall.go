package preemption

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/phrase"
)

// The ledger is only in the scheduler's memory, and a cluster may show no trace of a charge: the victim has gone, and
// its replacement is ready. So the message of a pod that waits on a budget gives the debit, and Recall reads it back.

// describeDebit is what debitPattern matches.
func describeDebit(pdb *policyv1.PodDisruptionBudget, debit int) string {
	return fmt.Sprintf("the status of %s/%s allows %d, but does not reflect %s yet", pdb.Namespace, pdb.Name, allowed(pdb), phrase.Count(debit, "eviction"))
}

var (
	debitPattern    = regexp.MustCompile(`the status of (\S+) allows (\d+), but does not reflect (\d+) evictions? yet`)
	blockingPattern = regexp.MustCompile(`PodDisruptionBudget (.+?) allows too few evictions`)
)

// maxRecalled bounds the charges that a message can put on one budget.
const maxRecalled = 10_000

// Recall is for a plugin that judges a snapshot of a cluster. It enters in the ledger what the messages of Pending
// pods tell of the running scheduler's, so that Decide debits budgets as that scheduler does.
func (pl *Plugin) Recall(pods []*v1.Pod, pdbs []*policyv1.PodDisruptionBudget) {
	// A debit holds only for the allowance that it was stated for. Any other shows that the status has moved on.
	type status struct{ budget, allows string }
	debits, blocking := map[status]int{}, sets.New[string]()
	for _, pod := range pods {
		_, condition := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
		if condition == nil || pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || podutil.IsPodTerminal(pod) {
			continue
		}
		if match := blockingPattern.FindStringSubmatch(condition.Message); match != nil {
			blocking.Insert(strings.Fields(strings.ReplaceAll(match[1], ",", " "))...)
		}
		for _, match := range debitPattern.FindAllStringSubmatch(condition.Message, -1) {
			if debit, err := strconv.Atoi(match[3]); err == nil {
				key := status{match[1], match[2]}
				debits[key] = max(debits[key], debit)
			}
		}
	}
	for _, pdb := range pdbs {
		name := pdb.Namespace + "/" + pdb.Name
		if certain := debits[status{name, strconv.Itoa(allowed(pdb))}]; certain > 0 || blocking.Has(name) {
			// An earlier release names only the budget. Any pod that its status counts may then have been a victim.
			pl.cluster.ledger.restore(pdb, certain, int(pdb.Status.CurrentHealthy), pl.clock.Now())
		}
	}
}

// restore replaces a budget's charges: some that its status does not reflect, and some that it may.
func (l *ledger) restore(pdb *policyv1.PodDisruptionBudget, certain, doubtful int, now time.Time) {
	repeat := func(c charge, n int) []charge { return slices.Repeat([]charge{c}, min(max(n, 0), maxRecalled)) }
	l.mu.Lock()
	defer l.mu.Unlock()
	l.charges[pdb.UID] = slices.Concat(
		repeat(charge{at: now, version: pdb.ResourceVersion, failed: true}, doubtful),
		repeat(charge{at: now, version: pdb.ResourceVersion}, certain))
}
