#!/usr/bin/python3 -Wignore
"""What a vCenter's administrator does behind Windlass's back, through VMware's own client: admin.py COMMAND [VM]."""
import difflib, json, pathlib, sys
from xml.etree import ElementTree

from pyVmomi import SoapAdapter, VmomiSupport, vim

VERSION = "vim.version.version11"  # 6.5
stub = SoapAdapter.SoapStubAdapter("127.0.0.1", -8080, version=VERSION)
content = vim.ServiceInstance("ServiceInstance", stub).RetrieveContent()
session = content.sessionManager.Login("tester", 's<e>c&r"et')
at = content.searchIndex.FindByInventoryPath
# vCenter stores a slash within a name as %2f.
FOLDER = "DC0/vm/R&D <1>/a%2fb c"


def done(task):
    assert task.info.state == "success", task.info.error
    return task.info.result


def first_disk(vm):
    return next(it for it in vm.config.hardware.device if isinstance(it, vim.VirtualDisk))


def change(vm, **how):
    done(vm.Reconfigure(vim.vm.ConfigSpec(deviceChange=[vim.vm.device.VirtualDeviceSpec(**how)])))


def furnish():
    at("DC0/vm").CreateFolder("R&D <1>").CreateFolder("a%2fb c")
    template = at("DC0/vm/DC0_C0_RP0_VM0")
    done(template.PowerOff())
    disk = first_disk(template)
    disk.capacityInKB, disk.capacityInBytes = 10 << 20, 10 << 30
    change(template, operation="edit", device=disk)
    done(template.Rename("debian <12> & co"))
    template.MarkAsTemplate()
    group = vim.dvs.DistributedVirtualPortgroup.ConfigSpec(name="VLAN 10.77.0.0%2f16", type="earlyBinding", numPorts=8)
    done(at("DC0/network/DVS0").AddPortgroups([group]))
    done(at("DC0/vm/DC0_C0_RP0_VM1").Rename("not ours"))
    done(at(FOLDER).MoveInto([at("DC0/vm/not ours")]))


def describe(vm):
    config = vm.config
    devices = sorted(config.hardware.device, key=lambda device: device.key)
    return {
        "name": vm.name, "power": vm.runtime.powerState, "uuid": config.uuid, "diskUuids": config.flags.diskUuidEnabled,
        "cpus": config.hardware.numCPU, "megabytes": config.hardware.memoryMB,
        "gigabytes": [it.capacityInKB >> 20 for it in devices if isinstance(it, vim.VirtualDisk)],
        "macs": [it.macAddress for it in devices if isinstance(it, vim.VirtualEthernetCard)],
        "settings": {it.key: it.value for it in config.extraConfig},
    }


def vms():
    print(json.dumps([describe(vm) for vm in at(FOLDER).childEntity]))


def attach(vm):
    backing = vim.VirtualDisk.FlatVer2BackingInfo(fileName=f"[LocalDS_0] {vm.name}-data.vmdk", diskMode="persistent")
    disk = vim.VirtualDisk(key=-1, backing=backing, controllerKey=first_disk(vm).controllerKey, unitNumber=5, capacityInKB=1024)
    change(vm, operation="add", fileOperation="create", device=disk)


def complain(vm):
    done(vm.Reconfigure(vim.vm.ConfigSpec(extraConfig=[vim.OptionValue(key="guestinfo.windlass.trouble", value="swap is on")])))


def destroy(vm):
    done(vm.PowerOff())
    done(vm.Destroy())


def expire():
    content.sessionManager.TerminateSession([it.key for it in content.sessionManager.sessionList if it.key != session.key])


def compare():
    """Reads each request with pyvmomi, has pyvmomi write it again, and prints the methods once all are the same."""

    def outline(element, above=""):
        path = f"{above}/{element.tag.split('}')[1]}"
        return [f"{path} {sorted(element.attrib.items())} {element.text or ''!r}"] + [line for child in element for line in outline(child, path)]

    def value(element, declared):
        text = ElementTree.tostring(element).replace(b"ns0:", b"").replace(b"xmlns:ns0=", b'xmlns:xsd="http://www.w3.org/2001/XMLSchema" xmlns=')
        return SoapAdapter.Deserialize(text, declared, stub)

    methods = set()
    for file in sorted(pathlib.Path("requests").iterdir()):
        ours = ElementTree.parse(file).getroot()
        call, method = ours[0][0], file.name.split("-")[1]
        info = VmomiSupport.GetWsdlMethod("urn:vim25", method).info
        arguments = []
        for parameter in info.params:
            given, is_list = call.findall("{urn:vim25}" + parameter.name), issubclass(parameter.type, list)
            values = [value(it, parameter.type.Item if is_list else parameter.type) for it in given]
            arguments.append(parameter.type(values) if is_list else next(iter(values), None))
        theirs = stub.SerializeRequest(value(call[0], VmomiSupport.ManagedObject), info, arguments)
        difference = list(difflib.unified_diff(outline(ours[0]), outline(ElementTree.fromstring(theirs)[0]), n=0))
        assert not difference, "\n".join(difference)
        methods.add(method)
    print(*sorted(methods))


globals()[sys.argv[1]](*[at(f"{FOLDER}/{name}") for name in sys.argv[2:]])
