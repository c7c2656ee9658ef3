package upstream

import (
	v1 "k8s.io/api/core/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
)

// ReplaceDefaults makes kube-scheduler's command default its configuration with setDefaults, whether
// or not it has a config file. It changes the scheme of the whole process.
func ReplaceDefaults(setDefaults func(*configv1.KubeSchedulerConfiguration)) {
	scheme.Scheme.AddTypeDefaultingFunc(&configv1.KubeSchedulerConfiguration{}, func(obj any) {
		setDefaults(obj.(*configv1.KubeSchedulerConfiguration))
	})
}

// ExtensionPoints returns every extension point but multiPoint.
func ExtensionPoints(p *configv1.Plugins) []*configv1.PluginSet {
	return []*configv1.PluginSet{
		&p.PreEnqueue, &p.QueueSort, &p.PreFilter, &p.Filter, &p.PostFilter, &p.PreScore, &p.Score, &p.Reserve,
		&p.Permit, &p.PreBind, &p.Bind, &p.PostBind, &p.PlacementGenerate, &p.PlacementScore, &p.PodGroupPostFilter,
	}
}

// UnfinishedPods is the field selector of the scheduler's pod informer.
const UnfinishedPods = "status.phase!=" + string(v1.PodSucceeded) + ",status.phase!=" + string(v1.PodFailed)

// Features returns the scheduler's feature gates. Call it from a plugin's factory, and not earlier:
// flags have not been parsed when plugins are registered.
func Features() feature.Features {
	return feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
}
