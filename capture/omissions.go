package capture

import "github.com/verbatim-hpc/verbatim/schema"

// applyOmission adds to a manifest what the recorder noted of the user's selection.
func applyOmission(process *schema.Process, key, value string) {}
