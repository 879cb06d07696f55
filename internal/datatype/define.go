package datatype

import "github.com/verbatim-hpc/verbatim/schema"

// Define returns the type that a definition event describes. earlier has the types defined so far, by handle.
func Define(event *schema.Event, earlier map[int64]*Type) (*Type, error) {
	if event.Operation == schema.DefineElement {
		return NewElement(event.Arg(schema.RoleElement), event.Arg(schema.RoleSize), event.Arg(schema.RoleExtent))
	}
	var pieces []Piece
	for values := event.List(schema.RolePieces); len(values) >= 5; values = values[5:] {
		pieces = append(pieces, Piece{values[0], values[1], values[2], values[3], earlier[values[4]]})
	}
	return New(pieces, event.Arg(schema.RoleExtent))
}
