package splice

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
)

// The size of a region that fills the limit on kept bytes.
const fullSize = maxKeptBlocks * schema.BlockSize

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withTwoWindows returns a history with the windows 1 and 2, whose regions are 11 and 12.
func withTwoWindows(t *testing.T) *History {
	h, err := Decode(nil)
	must(t, err)
	for _, handle := range []int64{1, 2} {
		h.Exposure.Windows[handle] = &window{}
		expose(t, h, handle)
	}
	return h
}

func expose(t *testing.T, h *History, window int64) {
	event := &schema.Event{Operation: schema.DefineAllocation, Handle: 10 + window, Object: window}
	event.SetList(schema.RoleSize, fullSize)
	must(t, h.track(event))
}

func change(t *testing.T, h *History, region int64, part schema.Part, length int64) {
	event := &schema.Event{Snapshots: []schema.Snapshot{{Owner: region, Side: schema.SideExposed, Part: part, Length: length}}}
	zeros := func(_, length int64) ([]byte, error) { return make([]byte, length), nil }
	must(t, h.Exposure.applyChanges(event, zeros, func(*schema.Snapshot) bool { return true }))
}

func TestBlocksThatAreDroppedMakeRoomForOthers(t *testing.T) {
	undefine := func(handle int64) func(*History) {
		return func(h *History) { must(t, h.track(&schema.Event{Operation: schema.Undefine, Handle: handle})) }
	}
	for name, test := range map[string]struct {
		drop    func(*History)
		hasRoom bool
	}{
		"nothing is dropped":          {func(*History) {}, false},
		"the window is freed":         {undefine(1), true},
		"the region is detached":      {undefine(11), true},
		"the region is defined again": {func(h *History) { expose(t, h, 1) }, true},
		"digests replace the bytes":   {func(h *History) { change(t, h, 11, schema.PartChangedDigests, fullSize) }, true},
	} {
		for _, part := range []schema.Part{schema.PartChanged, schema.PartPatch} {
			h := withTwoWindows(t)
			change(t, h, 11, schema.PartChanged, fullSize)
			test.drop(h)
			change(t, h, 12, part, schema.BlockSize)
			if isKept := h.Exposure.Regions[12].Blocks[0].Bytes != nil; isKept != test.hasRoom {
				t.Errorf("%s, and part %v changes another window: its bytes are kept: %v", name, part, isKept)
			}
		}
	}
}

func TestAPatchedBlockIsCountedOnce(t *testing.T) {
	h := withTwoWindows(t)
	for i, part := range []schema.Part{schema.PartPatch, schema.PartPatch, schema.PartChanged, schema.PartPatch} {
		change(t, h, 11, part, schema.BlockSize)
		if h.Exposure.Kept != 1 {
			t.Fatalf("after change %d of one block, %d are counted", i+1, h.Exposure.Kept)
		}
	}
}

// The count in a stored history may include the blocks of windows that were freed.
func TestAStoredHistoryIsCountedAgain(t *testing.T) {
	h := withTwoWindows(t)
	change(t, h, 11, schema.PartChanged, 2*schema.BlockSize)
	change(t, h, 12, schema.PartChangedDigests, schema.BlockSize)
	h.Exposure.Kept = maxKeptBlocks
	encoded, err := h.Encode()
	must(t, err)
	h, err = Decode(encoded)
	must(t, err)
	if h.Exposure.Kept != 2 {
		t.Errorf("2 blocks have bytes, and %d are counted", h.Exposure.Kept)
	}
}
