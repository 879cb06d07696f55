package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A file is no rank's memory, so its steps go to no target: the one checker of files takes them here.

// tellFiles lets that checker hear what all targets are told.
func (s *Sequencer) tellFiles(step op.Step) {
	if s.files == nil {
		return
	}
	switch step := step.(type) {
	case *order.PossibleSyncRun:
		s.files.PossibleSyncs.Add(*step)
	case *order.Unrecorded:
		s.files.LoseOrder()
	}
}

func (s *Sequencer) takeFileStep(step *op.FileStep, stamp order.Stamp) {
	if s.files == nil {
		return
	}
	s.flushHints()
	s.files.Take(step, stamp)
}

// advanceFiles lets the reads be reported that all ranks are known to have left behind.
func (s *Sequencer) advanceFiles() {
	if s.files == nil || !s.files.HasSuspects() {
		return
	}
	s.files.Advance(func(point order.Point) bool {
		for _, r := range s.ranks {
			if r.state != ended && !r.now.Knows(point) {
				return false
			}
		}
		return true
	})
}

func (s *Sequencer) endFiles() {
	if s.files != nil {
		s.files.End()
	}
}
