// Package typed lends the checker's datatypes and arithmetic to replay, so that both agree on where
// a buffer's bytes lie and on what a reduction gives. It is not for other programs, and may change.
package typed

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/arith"
	"github.com/verbatim-hpc/verbatim/analyze/internal/datatype"
)

// The checker's own types.
type (
	Type    = datatype.Type
	Piece   = datatype.Piece
	Run     = datatype.Run
	Element = datatype.Element
	Fold    = arith.Fold
)

// The checker's own functions.
var (
	New        = datatype.New
	NewElement = datatype.NewElement
	Supports   = arith.Supports
	Commutes   = arith.Commutes
	Format     = arith.Format
)
