package plugins

import (
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/scheduler/fastpath"
	"evenkeel.dev/evenkeel/pkg/plugins/batching"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/nominees"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// roles is what the fast path knows of each plugin that runs between PreFilter and Score. A profile with any
// other plugin there takes upstream's path. No PreScore of these reads the list of nodes that it is given.
//
// An upgrade of Kubernetes has to leave this true. TestTheFastPathChoosesAsUpstreamWould checks it.
func roles() map[string]fastpath.Role {
	known := map[string]fastpath.Role{
		names.NodeName:                        {Filter: fastpath.ByShape},
		names.NodeUnschedulable:               {Filter: fastpath.ByShape},
		names.NodePorts:                       {Filter: fastpath.ByShape},
		names.NodeAffinity:                    {Filter: fastpath.ByShape, Score: fastpath.Normalized},
		names.TaintToleration:                 {Filter: fastpath.ByShape, Score: fastpath.Normalized},
		density.TaintTolerationName:           {Filter: fastpath.ByShape, Score: fastpath.Normalized},
		names.NodeResourcesFit:                {Filter: fastpath.ByShape, Score: fastpath.Summed},
		names.NodeResourcesBalancedAllocation: {Score: fastpath.Summed},
		names.ImageLocality:                   {Score: fastpath.ByImages},
		density.Name:                          {Filter: fastpath.Limits, Score: fastpath.Summed},
		spread.Name:                           {Filter: fastpath.Spread, Score: fastpath.BySpread},
		names.VolumeBinding:                   {Filter: fastpath.ByVolumes, Score: fastpath.ZeroIfBound},
		names.VolumeRestrictions:              {Filter: fastpath.ByVolumes},
		names.VolumeZone:                      {Filter: fastpath.ByVolumes},
		names.NodeVolumeLimits:                {Filter: fastpath.ByVolumes},

		// The fast path takes only the pods that these have nothing to say about.
		names.DynamicResources:     {Score: fastpath.ZeroIfUnfiltered},
		names.InterPodAffinity:     {},
		names.NodeDeclaredFeatures: {},
		nominees.Name:              {},
		preemption.Name:            {},
		batching.Name:              {},
		fastpath.Name:              {},
	}
	for name := range tierPlugins {
		known[name] = fastpath.Role{Filter: fastpath.Tiers}
	}
	return known
}
