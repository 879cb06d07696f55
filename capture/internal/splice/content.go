package splice

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// UCP's tagged and active messages are matched by their content, not by counting, so a check can start at any point. It
// needs only the workers, the endpoints and the pending receives. A follower's slice keeps these messages. A slice that
// is written to disk leaves them out, since a replay would need the calls that created the endpoints.

// content is a process's state for the messages that are matched by their content.
type content struct {
	// IsUsed is set once the program itself has sent or received such a message.
	IsUsed bool
	// Definitions has the workers and endpoints by handle. Receives has the pending receives by Seq.
	Definitions, Receives map[int64]liveDefinition
}

func definesContent(operation *schema.Operation) bool {
	return operation == schema.DefineWorker || operation == schema.DefineEndpoint
}

// isContentMessage reports whether an event sends or receives a UCP tagged or active message, and is not nested in an
// MPI or SHMEM call.
func isContentMessage(event *schema.Event) bool {
	operation := event.Operation
	isMessage := operation.Kind == schema.KindMessage && operation.Variant != schema.VariantStream
	return operation.Layer == schema.LayerUCP && isMessage && event.Flags&schema.FlagBeneath == 0
}

func (h *History) trackContent(event *schema.Event) {
	c := &h.Content
	remember := func(in map[int64]liveDefinition, key int64) {
		whole := storable(event)
		h.Serial, whole.Phase = h.Serial+1, schema.PhaseWhole
		in[key] = liveDefinition{Event: whole, Name: event.Operation.Name, Serial: h.Serial}
	}
	switch {
	case definesContent(event.Operation):
		remember(c.Definitions, event.Handle)
	case event.Operation == schema.Undefine:
		delete(c.Definitions, event.Handle)
	case event.Phase&schema.PhaseEntry != 0 && isContentMessage(event):
		c.IsUsed = true
		if event.Recv.Segments > 0 {
			remember(c.Receives, event.Seq)
		}
	}
	for i := 0; i < len(event.Completions) && len(c.Receives) > 0; i++ {
		delete(c.Receives, event.Completions[i].Request)
	}
}

// KeepsContent reports whether the slice has UCP's messages.
func (p *Plan) KeepsContent() bool { return p.keepsContent }

// writeContent writes the live UCP workers, endpoints and pending receives, in their original order.
func (c *Slicer) writeContent() error {
	if !c.keepsContent {
		return nil
	}
	state := &c.history.Content
	kept := slices.AppendSeq(slices.Collect(maps.Values(state.Definitions)), maps.Values(state.Receives))
	slices.SortFunc(kept, func(a, b liveDefinition) int { return cmp.Compare(a.Serial, b.Serial) })
	for _, k := range kept {
		k.Event.Operation = schema.Lookup(k.Name)
		if !definesContent(k.Event.Operation) {
			c.requests[k.Event.Seq], c.operations = true, c.operations+1
		}
		if err := c.output.Write(&k.Event); err != nil {
			return err
		}
	}
	return nil
}
