---
# Runs once, on the control host, for all the hosts of the play.

- name: Check the settings
  ansible.builtin.assert:
    quiet: true
    that:
      - netcheck_state in ['present', 'absent']
      - netcheck_state == 'absent' or (netcheck_source is abs and netcheck_source is file)
      - not netcheck_image or netcheck_root is abs
      - netcheck_image | length > 0 or 'netcheck_images' not in group_names
    fail_msg: >-
      netcheck_state must be present or absent, netcheck_source the absolute path of a file on the
      control host, and an image's netcheck_image an absolute path other than /.

# Controllers go first, as a check uses their agents. Images go last, once the racks have passed.
- name: Place each host
  ansible.builtin.set_fact:
    netcheck_place:
      host: "{{ inventory_hostname }}"
      batch: "{{ '3' if netcheck_image else '1' if netcheck_controller | bool else '2 ' ~ netcheck_rack }}"
      source: "{{ netcheck_source if netcheck_state == 'present' else '' }}"

- name: Prepare the control host
  delegate_to: localhost
  run_once: true # noqa: run-once[task]
  become: false
  vars:
    netcheck_places: "{{ ansible_play_hosts | map('extract', hostvars, 'netcheck_place') | list }}"
    netcheck_wanted: "{{ netcheck_places | selectattr('source') | list }}"
  block:
    - name: Order the racks
      delegate_facts: true
      ansible.builtin.set_fact:
        netcheck_order: "{{ netcheck_groups | flatten | map(attribute='host') | list }}"
        netcheck_done: 0
        netcheck_batches: "{{ netcheck_groups | map('length') | list }}"
      vars:
        netcheck_groups: "{{ netcheck_places | groupby('batch') | map('last') | list }}"

    - name: Sum the files to install
      ansible.builtin.stat:
        path: "{{ item }}"
        follow: true
        get_mime: false
        get_attributes: false
      loop: "{{ netcheck_wanted | map(attribute='source') | unique | list }}"
      register: netcheck_sources

    - name: Try the config
      ansible.builtin.command:
        argv: ["{{ netcheck_command }}", --config, /dev/stdin, --dry-run, --nodes, "{{ inventory_hostname }}"]
        stdin: "{{ netcheck_check_config }}\n"
      when: netcheck_wanted | length > 0 and netcheck_check_config | length > 0
      check_mode: false
      changed_when: false

    - name: Make the authority
      ansible.builtin.command:
        argv: ["{{ netcheck_command }}", pki, init, --dir, "{{ netcheck_pki_dir }}"]
        creates: "{{ netcheck_pki_dir }}/authority.pem"
      when: netcheck_wanted | length > 0 and (netcheck_pki_dir ~ '/authority.pem') is not exists

    # This also brings the bundle and the denied list in each folder up to date.
    - name: Issue the identities that are missing
      ansible.builtin.command:
        argv: "{{ [netcheck_command, 'pki', 'issue', '--dir', netcheck_pki_dir] + item }}"
      loop: >-
        {{ (['--nodes'] | product(netcheck_wanted | rejectattr('batch', 'eq', '3') | map(attribute='host') | batch(1000) | map('join', ',')) | list
        + ['--shared'] | product(netcheck_wanted | selectattr('batch', 'eq', '3') | map(attribute='host')) | list) | map('list') | list }}
      loop_control:
        label: "{{ item | join(' ') | truncate(60) }}"
      register: netcheck_issued
      changed_when: "'Issued' in netcheck_issued.stdout"
