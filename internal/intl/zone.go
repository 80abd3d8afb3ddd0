package intl

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a worker can open no file
)

// zone is an entry of the file zones, whose keys are in lower case, or an offset.
type zone struct {
	ID, Canonical string
	NamedSince    int64 // from this second on, the offset decides the zone's name
	location      *time.Location
}

// zoneNames is a file zone-LOCALE.
type zoneNames struct {
	Names   map[string]map[int][2]string // short and long, by zone and offset
	Offsets map[string][5]string         // for +h, +h:mm, -h, -h:mm and zero
}

// locations holds at most one value for each entry of the file zones.
var locations sync.Map

func findZone(id string) (zone, error) {
	if id == "UTC" {
		return zone{Canonical: id, location: time.UTC}, nil
	}
	if z, ok := offsetZone(id); ok {
		return z, nil
	}
	zones, err := loadJSON[map[string]zone]("zones")
	if err != nil {
		return zone{}, err
	}
	z, ok := (*zones)[strings.ToLower(id)]
	if !ok || len(id) != len(z.ID) {
		return z, rangeError("Invalid time zone specified: %.60s. Use an IANA name such as \"America/New_York\", \"UTC\", or an offset such as \"+05:30\"", id)
	}
	if cached, ok := locations.Load(z.ID); ok {
		z.location = cached.(*time.Location)
	} else if z.location, err = time.LoadLocation(z.ID); err == nil {
		locations.Store(z.ID, z.location)
	}
	return z, err
}

// offsetZone reads ±HH, ±HHMM and ±HH:MM.
func offsetZone(id string) (zone, bool) {
	if len(id) < 3 || id[0] != '+' && id[0] != '-' {
		return zone{}, false
	}
	hh, mm := id[1:3], strings.TrimPrefix(id[3:], ":")
	if len(id) == 3 {
		mm = "00"
	}
	h, errH := strconv.ParseUint(hh, 10, 8)
	m, errM := strconv.ParseUint(mm, 10, 8)
	if errH != nil || errM != nil || len(mm) != 2 || h > 23 || m > 59 {
		return zone{}, false
	}
	offset, sign := int(h*3600+m*60), "+"
	if id[0] == '-' && offset > 0 {
		offset, sign = -offset, "-"
	}
	return zone{Canonical: sign + hh + ":" + mm, location: time.FixedZone("", offset)}, true
}

// disputed lists the zones whose history before 1970 Go takes from the database's
// file backzone, and Node does not.
const disputed = `
Africa/Accra Africa/Addis_Ababa Africa/Asmara Africa/Bamako Africa/Bangui Africa/Banjul Africa/Blantyre Africa/Brazzaville
Africa/Bujumbura Africa/Conakry Africa/Dakar Africa/Dar_es_Salaam Africa/Djibouti Africa/Douala Africa/Freetown Africa/Gaborone
Africa/Harare Africa/Kampala Africa/Kigali Africa/Kinshasa Africa/Libreville Africa/Lome Africa/Luanda Africa/Lubumbashi
Africa/Lusaka Africa/Malabo Africa/Maseru Africa/Mbabane Africa/Mogadishu Africa/Niamey Africa/Nouakchott Africa/Ouagadougou
Africa/Porto-Novo America/Anguilla America/Antigua America/Aruba America/Atikokan America/Blanc-Sablon America/Cayman
America/Creston America/Curacao America/Dominica America/Grenada America/Guadeloupe America/Montserrat America/Nassau
America/Port_of_Spain America/St_Kitts America/St_Lucia America/St_Thomas America/St_Vincent America/Tortola
Antarctica/DumontDUrville Antarctica/McMurdo Antarctica/Syowa Asia/Aden Asia/Bahrain Asia/Brunei Asia/Kuala_Lumpur Asia/Kuwait
Asia/Muscat Asia/Phnom_Penh Asia/Vientiane Atlantic/Reykjavik Atlantic/St_Helena Europe/Amsterdam Europe/Copenhagen
Europe/Guernsey Europe/Isle_of_Man Europe/Jersey Europe/Ljubljana Europe/Luxembourg Europe/Monaco Europe/Oslo Europe/Sarajevo
Europe/Skopje Europe/Stockholm Europe/Vaduz Europe/Zagreb Indian/Antananarivo Indian/Christmas Indian/Cocos Indian/Comoro
Indian/Kerguelen Indian/Mahe Indian/Mayotte Indian/Reunion Pacific/Chuuk Pacific/Funafuti Pacific/Majuro Pacific/Midway
Pacific/Pohnpei Pacific/Saipan Pacific/Wake Pacific/Wallis`

// at returns the local time, unless Go's time zone data and Node's disagree on it.
func (z zone) at(ms int64) (time.Time, error) {
	t := time.UnixMilli(ms).In(z.location)
	if ms < 0 && slices.Contains(strings.Fields(disputed), z.ID) {
		return t, rangeError("A date before 1970 in the time zone %s is not supported here. Use an offset such as \"+01:00\"", z.ID)
	}
	// Release 2026a of the database moved Moldova's changes by an hour.
	if z.Canonical == "Europe/Chisinau" && t.Year() >= 2022 && t.IsDST() != t.Add(-time.Hour).IsDST() {
		return t, rangeError("The hour of a clock change in the time zone %s is not supported here. Use Europe/Bucharest", z.ID)
	}
	return t, nil
}

func (z zone) name(locale, style string, t time.Time) (string, error) {
	data, err := loadJSON[zoneNames]("zone-" + locale)
	if err != nil {
		return "", err
	}
	_, offset := t.Zone()
	length, numeric := strings.CutSuffix(style, "Offset")
	templates, known := data.Offsets[length]
	fixed := z.Canonical[0] == '+' || z.Canonical[0] == '-'
	if known && offset%60 == 0 && (numeric || fixed && offset != 0) {
		return offsetName(templates, offset/60), nil
	}
	if names, ok := data.Names[z.Canonical][offset]; ok && known && !numeric && (z.Canonical == "UTC" || t.Unix() >= z.NamedSince && t.Year() < 9999) {
		if length == "long" {
			return names[1], nil
		}
		return names[0], nil
	}
	return "", rangeError("The name of the time zone %s in the year %d is not supported here. Use timeZoneName: \"shortOffset\", or no name", z.Canonical, t.Year())
}

func offsetName(templates [5]string, minutes int) string {
	i := 0
	switch {
	case minutes == 0:
		return templates[4]
	case minutes < 0:
		i, minutes = 2, -minutes
	}
	if minutes%60 != 0 {
		i++
	}
	h := strconv.Itoa(minutes / 60)
	return strings.NewReplacer("{H}", h, "{HH}", pad(h, 2), "{mm}", pad(strconv.Itoa(minutes%60), 2)).Replace(templates[i])
}
