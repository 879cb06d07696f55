package collectives

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// checkCollect judges an all-gather whose members do not know how much the others give. Each has
// recorded all the room that it had, so only bytes can be compared.
func (m *Meeting) checkCollect() {
	overall := m.hindrance()
	if !m.Full() {
		overall = overall.Worse(model.PeerMissing)
	}
	var want []byte
	m.each(func(part *Part) {
		if overall != model.Checked {
			return
		}
		given := part.Send.Bytes()
		if part.Send.Altered() != nil || part.Send.Shared {
			overall = model.SharedBuffer
		} else if given == nil && part.Send.Size() > 0 {
			overall = part.Send.Missing(0).Worse(model.NoBytes)
		}
		want = append(want, given...)
	})
	m.each(func(part *Part) {
		if part.note(overall); overall != model.Checked || len(want) == 0 {
			return
		}
		switch got := part.Recv.Bytes(); {
		case len(got) < len(want):
			part.note(part.Recv.Missing(0).Worse(model.NoBytes))
		case !bytes.Equal(want, got[:len(want)]):
			finding := delivery.Accuse(model.WrongData, "corrupt", "delivered wrong data", delivery.Describe(want, got[:len(want)], nil))
			finding.Values, finding.Lines = delivery.Show(part.Recv.First.Type, 0, want, got[:len(want)]), delivery.Story(part.Op)
			part.Report(finding)
		}
	})
}
