# The cases that fail under Evenkeel on purpose. Each entry has a row in docs/differences.md.
- name: no second eviction of a victim
  reason: >-
    The test holds up one preemptor's evictions, and expects a preemptor of higher priority to start evicting the same
    pods. Evenkeel counts those pods as leaving, so it nominates the second preemptor and evicts nobody for it.
  cases:
  - TestAsyncPreemption/Higher_priority_Pod_takes_over_the_place_for_lower_priority_Pod_that_is_running_the_preemption_*
- name: retry once the victims have gone
  reason: >-
    The test's filter gives no queueing hint for a deleted victim, and the test expects the preemptor to stay
    unschedulable until the queue is flushed. Evenkeel retries a preemptor as soon as its victims have gone.
  cases:
  - TestAsyncPreemption/gated_preemptor_is_eventually_scheduled_even_if_victim_deletion_doesn't_raise_queue_hints_*
