package ledger

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Place is a host, or one of its GPUs.
type Place struct {
	Host, GPU string
	// Own is set if the faulty call was made there, rather than a call at its other end.
	Own bool
}

// places returns the hosts and GPUs of the processes that a finding involves.
func (f *Finding) places() (places []Place) {
	add := func(process *op.Process, own bool) {
		if process == nil {
			return
		}
		buses := []string{""}
		for _, gpu := range process.GPUs {
			buses = append(buses, gpu.Bus)
		}
		for _, bus := range buses {
			if place := (Place{process.Host, bus, own}); !slices.ContainsFunc(places, place.same) {
				places = append(places, place)
			}
		}
	}
	add(f.Call.Process, true)
	add(f.Source.Process, false)
	add(f.Destination.Process, false)
	return places
}

func (p Place) same(other Place) bool { return p.Host == other.Host && p.GPU == other.GPU }

// CommonPlaces returns the places that are in both lists, in the order of the first.
func CommonPlaces(a, b []Place) (common []Place) {
	for _, place := range a {
		if at := slices.IndexFunc(b, place.same); at >= 0 {
			place.Own = place.Own && b[at].Own
			common = append(common, place)
		}
	}
	return common
}
