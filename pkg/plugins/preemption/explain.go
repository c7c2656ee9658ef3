package preemption

// Ready reports whether the plugin has read the PriorityClasses, or found that it may not. Until
// then Decide only answers that it waits for them.
func (pl *Plugin) Ready() bool { return pl.cluster.classes.known() }
