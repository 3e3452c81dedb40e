package wire

// OpPackChanges takes a lent Disk. It replies with a Packing, and then sends what the
// disk changes in the guest's image, as a tar of the package tartree/layer. Only a
// helper VM is asked.
const OpPackChanges Op = "pack-changes"

// Packing says what a disk has beside the changes.
type Packing struct {
	Docker bool `json:"docker,omitzero"`
}

// CodeUnfit is the Error of an OpPackChanges that met a layer.Unfit.
const CodeUnfit = "UNFIT"
