package state

import (
	"fmt"

	"pgregory.net/rapid"
)

// drawSubjectEdit returns an edit that may or may not fit the registry.
func drawSubjectEdit(t *rapid.T, r *Registry) Command {
	small := func(name string) int32 { return rapid.Int32Range(0, 2).Draw(t, name) }
	schema := func() *Schema {
		text := small("text")
		return &Schema{Format: 1, Text: fmt.Sprint(text), Digest: Digest{byte(text)}}
	}
	var edit SubjectEdit
	switch rapid.IntRange(0, 6).Draw(t, "edit") {
	case 0:
		edit = SetPolicy{Policy{Compatibility: []string{"", "NONE", "FULL"}[small("level")]}}
	case 1:
		edit = SetSource{"source"[:small("length")]}
	case 2, 3:
		edit = DeleteVersions{Number: small("number"), Permanent: rapid.Bool().Draw(t, "permanent")}
	case 4:
		edit = AddVersion{Schema: *schema(), Key: schema(), Value: schema(), Source: "envelope"}
	default:
		add := AddVersion{Number: small("number"), Schema: *schema()}
		add.Schema.ID = small("id")
		target := r.Subject(fmt.Sprint(small("target")))
		if v, err := target.Version(Latest, true); err == nil {
			add.Schema.Refs = []SchemaRef{{Name: "ref", Subject: target.Name, Version: v.Number, ID: v.ID}}
			add.Schema.Digest[1], add.Schema.Digest[2], add.Schema.Digest[3] = target.Name[0], byte(v.Number), byte(v.ID)
		}
		edit = add
	}
	return r.Edit(fmt.Sprint(small("subject")), edit)
}

// checkRegistry recounts, from the versions down, what the registry keeps count of.
func checkRegistry(t *rapid.T, r *Registry) {
	holders, versions, size := map[int32]int{}, 0, 0
	for name, v := range r.Versions(true) {
		versions, size = versions+1, size+len(v.Source)
		for _, id := range v.ids() {
			holders[id]++
		}
		for _, ref := range r.Schema(v.ID).Refs {
			if target, err := r.Subject(ref.Subject).Version(ref.Version, v.Deleted); err != nil || target.ID != ref.ID {
				t.Fatalf("version %d of %q has outlived its reference", v.Number, name)
			}
		}
	}
	for id, held := range r.schemas.Scan {
		if size += held.size(); held.holders != holders[id] || id > r.lastID {
			t.Fatalf("schema %d has %d holders and counts %d; the last id is %d", id, holders[id], held.holders, r.lastID)
		}
	}
	if r.schemas.Len() != len(holders) || r.byDigest.Len() != len(holders) || r.versions != versions || r.bytes != size {
		t.Fatalf("the registry counts %d versions and %d bytes, and has %d and %d", r.versions, r.bytes, versions, size)
	}
}
