// Serves VMware's vCenter simulator, from Debian's govmomi package, on loopback.
package main

import (
	"log"
	"net/url"

	"github.com/vmware/govmomi/simulator"
)

func main() {
	model := simulator.VPX()
	if err := model.Create(); err != nil {
		log.Fatal(err)
	}
	model.Service.Listen = &url.URL{Host: "127.0.0.1:8080", User: url.UserPassword("tester", `s<e>c&r"et`)}
	model.Service.NewServer()
	select {}
}
