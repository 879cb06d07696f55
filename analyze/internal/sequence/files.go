package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A file belongs to no rank, so its steps go to no target. The job has one checker of files, which the sequencer calls
// directly.

// tellFiles passes to the checker of files the steps that all targets get.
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
	s.flushPossibleSyncs()
	s.files.Take(step, stamp)
}

// advanceFiles lets the checker of files report the suspect reads that happen before the current position of every
// rank.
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

func (s *Sequencer) judgeFilesNow() {
	if s.files != nil {
		s.files.JudgeNow()
		s.advanceFiles()
	}
}

func (s *Sequencer) endFiles() {
	if s.files != nil {
		s.files.End()
	}
}
