package channel

// The requests of snapshots. Their trees and listings are streams of package fstree.
const (
	// OpListPart: [Part]. Its listing comes back as Data.
	OpListPart Op = 64 + iota
	// OpPackPart: [Part], and a listing as Data. Those files come back as Data.
	OpPackPart
	// OpRestore: nothing, and a tree as Data, which becomes the workspace exactly.
	OpRestore
)

// Part names the workspace or the system layer.
type Part struct {
	System  bool  `json:",omitempty"`
	Exclude Texts `json:",omitempty"`
	// Inode and ChangeTime are the stamp for the files of the layer below, if any.
	Inode      uint64
	ChangeTime int64
}
