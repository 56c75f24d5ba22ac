<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0xff" complete_cpuset="0xff" nodeset="0xf" complete_nodeset="0xf" allowed_cpuset="0x50" allowed_nodeset="0xc">
    <object type="Package" os_index="0" cpuset="0xf" complete_cpuset="0xf" nodeset="0x3" complete_nodeset="0x3">
      <object type="Group" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1" kind="1001" subkind="0">
        <object type="NUMANode" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1" local_memory="8589934592"/>
        <object type="Core" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1">
          <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
        </object>
        <object type="Core" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1">
          <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1"/>
        </object>
      </object>
      <object type="Group" cpuset="0xc" complete_cpuset="0xc" nodeset="0x2" complete_nodeset="0x2" kind="1001" subkind="0">
        <object type="NUMANode" os_index="1" cpuset="0xc" complete_cpuset="0xc" nodeset="0x2" complete_nodeset="0x2" local_memory="8589934592"/>
        <object type="Core" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2">
          <object type="PU" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2"/>
        </object>
        <object type="Core" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x2" complete_nodeset="0x2">
          <object type="PU" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x2" complete_nodeset="0x2"/>
        </object>
        <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[0f-10]">
          <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[10-10]" pci_busid="0000:0f:01.0" pci_type="0604 [8086:2030] [0000:0000] 00" pci_link_speed="15.753846">
            <object type="PCIDev" pci_busid="0000:10:00.0" pci_type="0302 [10de:2330] [0000:0000] a1" pci_link_speed="15.753846"/>
          </object>
        </object>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0xf0" complete_cpuset="0xf0" nodeset="0xc" complete_nodeset="0xc">
      <object type="Group" cpuset="0x30" complete_cpuset="0x30" nodeset="0x4" complete_nodeset="0x4" kind="1001" subkind="0">
        <object type="NUMANode" os_index="2" cpuset="0x30" complete_cpuset="0x30" nodeset="0x4" complete_nodeset="0x4" local_memory="8589934592"/>
        <object type="Core" os_index="4" cpuset="0x10" complete_cpuset="0x10" nodeset="0x4" complete_nodeset="0x4">
          <object type="PU" os_index="4" cpuset="0x10" complete_cpuset="0x10" nodeset="0x4" complete_nodeset="0x4"/>
        </object>
        <object type="Core" os_index="5" cpuset="0x20" complete_cpuset="0x20" nodeset="0x4" complete_nodeset="0x4">
          <object type="PU" os_index="5" cpuset="0x20" complete_cpuset="0x20" nodeset="0x4" complete_nodeset="0x4"/>
        </object>
      </object>
      <object type="Group" cpuset="0xc0" complete_cpuset="0xc0" nodeset="0x8" complete_nodeset="0x8" kind="1001" subkind="0">
        <object type="NUMANode" os_index="3" cpuset="0xc0" complete_cpuset="0xc0" nodeset="0x8" complete_nodeset="0x8" local_memory="8589934592"/>
        <object type="Core" os_index="6" cpuset="0x40" complete_cpuset="0x40" nodeset="0x8" complete_nodeset="0x8">
          <object type="PU" os_index="6" cpuset="0x40" complete_cpuset="0x40" nodeset="0x8" complete_nodeset="0x8"/>
        </object>
        <object type="Core" os_index="7" cpuset="0x80" complete_cpuset="0x80" nodeset="0x8" complete_nodeset="0x8">
          <object type="PU" os_index="7" cpuset="0x80" complete_cpuset="0x80" nodeset="0x8" complete_nodeset="0x8"/>
        </object>
        <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[8f-90]">
          <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[90-90]" pci_busid="0000:8f:01.0" pci_type="0604 [8086:2030] [0000:0000] 00" pci_link_speed="15.753846">
            <object type="PCIDev" pci_busid="0000:90:00.0" pci_type="0302 [10de:2330] [0000:0000] a1" pci_link_speed="15.753846"/>
          </object>
        </object>
      </object>
    </object>
  </object>
  <distances2 type="NUMANode" nbobjs="4" kind="5" name="NUMALatency" indexing="os">
    <indexes length="8">0 1 2 3 </indexes>
    <u64values length="12">10 12 32 21 </u64values>
    <u64values length="12">12 10 32 21 </u64values>
    <u64values length="12">32 32 10 12 </u64values>
    <u64values length="12">21 21 12 10 </u64values>
  </distances2>
</topology>
