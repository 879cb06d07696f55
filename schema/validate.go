package schema

import (
	"errors"
	"fmt"
)

// No address space is larger, so sums of a few such values cannot overflow.
const maxExtent = 1 << 57

func (p *Process) validate() error {
	switch {
	case p.FormatVersion < 1:
		return errors.New("it has no format version")
	case p.Size > MaxRanks:
		return fmt.Errorf("it has %d ranks, and the limit is %d", p.Size, MaxRanks)
	case p.Size < 0 || p.Rank < -1 || p.Rank >= p.Size:
		return fmt.Errorf("it is rank %d of %d", p.Rank, p.Size)
	case min(p.Rows.Events, p.Rows.Snapshots, p.Rows.Completions, p.Rows.PayloadBytes) < 0:
		return errors.New("it has a negative number of rows")
	}
	return nil
}

// validate checks what a reader may rely on. Values that a faulty program could pass to a call,
// such as a negative count, are valid.
func (e *Event) validate(process *Process) error {
	switch {
	case e.Phase < PhaseEntry || e.Phase > PhaseWhole:
		return fmt.Errorf("unknown phase %d", e.Phase)
	case e.Operator < 0 || int(e.Operator) >= len(operatorNames):
		return fmt.Errorf("unknown operator %d", e.Operator)
	case min(e.Send.Segments, e.Recv.Segments) < 0 || max(e.Send.Segments, e.Recv.Segments) > MaxRanks:
		return errors.New("a buffer has an impossible number of segments")
	}
	for rest := e.Args; len(rest) > 0; rest = rest[2+rest[1]:] {
		if len(rest) < 2 || rest[1] < 0 || rest[1] > min(int64(len(rest))-2, MaxListLength) {
			return errors.New("its arguments are malformed")
		}
	}
	for i := range e.Snapshots {
		if err := e.Snapshots[i].validate(process); err != nil {
			return err
		}
	}
	for i := range e.Completions {
		if outcome := e.Completions[i].Outcome; outcome < OutcomeDone || outcome > OutcomeTruncated {
			return fmt.Errorf("unknown outcome %d", outcome)
		}
	}
	return nil
}

func (s *Snapshot) validate(process *Process) error {
	isKnownKind := SideSend <= s.Side && s.Side <= SideExposed && PartPayload <= s.Part && s.Part <= PartBlockSketches
	isPossibleRange := 0 <= s.Length && s.Length <= maxExtent && -maxExtent <= s.Offset && s.Offset <= maxExtent
	switch {
	case !isKnownKind:
		return fmt.Errorf("a snapshot has unknown side %d or part %d", s.Side, s.Part)
	case !isPossibleRange || s.Segment < 0 || s.Segment > MaxRanks:
		return errors.New("a snapshot has an impossible range")
	case s.Data != NoData && (s.Data < 0 || s.DataLength() > process.Rows.PayloadBytes-s.Data):
		return errors.New("a snapshot refers to bytes that the trace does not have")
	}
	return nil
}
