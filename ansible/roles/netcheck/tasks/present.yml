---
- name: Note what is to be installed
  ansible.builtin.set_fact:
    netcheck_sum: "{{ (netcheck_sources.results | selectattr('item', 'eq', netcheck_source) | first).stat.checksum }}"
    netcheck_config_sum: "{{ netcheck_config_text | hash('sha1') }}"

- name: Install the software
  ansible.builtin.include_tasks: software.yml
  when: >-
    netcheck_found.record.split()[:2] != [netcheck_sum, netcheck_found.binary]
    or not netcheck_found.gid or netcheck_wrapper not in netcheck_found.paths

- name: List the folders and files that differ
  ansible.builtin.set_fact:
    netcheck_stale: "{{ lookup('template', 'stale.yml.j2') | from_yaml }}"

- name: Make the folders
  ansible.builtin.file:
    path: "{{ netcheck_root }}{{ item.path }}"
    state: directory
    owner: "{{ item.uid }}"
    group: "{{ item.gid }}"
    mode: "{{ item.mode }}"
  loop: "{{ netcheck_stale.folders }}"
  loop_control:
    label: "{{ item.path }}"

- name: Write the config
  ansible.builtin.copy:
    content: "{{ netcheck_config_text }}"
    dest: "{{ netcheck_root }}/etc/netcheck/netcheck.toml"
    owner: "0"
    group: "0"
    mode: "0644"
  when: netcheck_found.paths['/etc/netcheck/netcheck.toml'] | default('') != '0644 0 0 ' ~ netcheck_config_sum
  register: netcheck_configured

# A running agent takes these up by itself.
- name: Copy the identities
  ansible.builtin.copy:
    src: "{{ item.source }}"
    dest: "{{ netcheck_root }}{{ item.path }}"
    owner: "{{ item.uid }}"
    group: "{{ item.gid }}"
    mode: "{{ item.mode }}"
  loop: "{{ netcheck_stale.files }}"
  loop_control:
    label: "{{ item.path }}"
  diff: false

- name: Link the prolog wrapper
  ansible.builtin.file:
    src: "{{ netcheck_wrapper }}"
    dest: "{{ netcheck_root }}{{ netcheck_prolog_link }}"
    state: link
    follow: false
    # The target may be in an image. The survey has shown that the name is free.
    force: true
  when: netcheck_prolog_link | length > 0 and netcheck_found.prolog == 'free'

- name: Start the agent
  vars:
    netcheck_now: "{{ netcheck_sum }} {{ netcheck_found.binary }} {{ netcheck_config_sum }}"
    netcheck_restart: "{{ netcheck_found.record != netcheck_now or netcheck_configured is changed or netcheck_resurvey is defined }}"
  block:
    - name: Enable and start the agent
      ansible.builtin.systemd:
        name: netcheck-agent.service
        enabled: true
        state: "{{ 'restarted' if netcheck_restart | bool else 'started' }}"
        daemon_reload: "{{ netcheck_restart }}"
      # In check mode the unit may not be there yet.
      when: not netcheck_image and (netcheck_found.binary | length > 0 or not ansible_check_mode)

    - name: Enable and start the watch
      ansible.builtin.systemd:
        name: netcheck-watch.service
        enabled: true
        state: "{{ 'restarted' if netcheck_restart | bool else 'started' }}"
      when: netcheck_watch | bool and not netcheck_image and netcheck_watch_unit in netcheck_found.paths

    - name: Enable the agent in the image # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [systemctl, "--root={{ netcheck_root }}", enable, netcheck-agent.service]
      when: netcheck_image | length > 0 and '/etc/systemd/system/multi-user.target.wants/netcheck-agent.service' not in netcheck_found.paths
      changed_when: true

    - name: Record the rollout
      ansible.builtin.lineinfile:
        path: "{{ netcheck_root }}{{ netcheck_record }}"
        regexp: .
        line: "{{ netcheck_now }}"
        create: true
        mode: "0644"
      when: netcheck_found.record != netcheck_now
