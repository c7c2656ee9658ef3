package fastpath

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"evenkeel.dev/evenkeel/internal/scheduler/strictargs"
)

// Args configures EvenkeelFastPath.
type Args struct {
	// Packing gives a tie to the same node each time. A profile that packs turns it on.
	//
	// Scores are whole numbers, so a large node with a few small pods still ties with the empty ones.
	// Drawn at random, each of those would get a pod before any pulled ahead.
	Packing bool `json:"packing,omitempty"`
}

// ParseArgs reports every fault under path. A nil obj gives the defaults.
func ParseArgs(obj runtime.Object, path *field.Path) (args Args, errs field.ErrorList) {
	errs = strictargs.Decode(obj, path, &args)
	return args, errs
}
