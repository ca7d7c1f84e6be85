// The application's classes, which a command does not have. A stand-in keeps the name and the data.
import { inspect } from 'node:util'
import { type RegisteredType, TypeRegistry } from '../../encoding/registry.js'

export class Instance {
  readonly type: string
  readonly data: unknown

  constructor(type: string, data: unknown) {
    this.type = type
    this.data = data
  }

  [inspect.custom](_depth: number, options: object): string {
    const data = inspect(this.data, options)
    return data.startsWith('{') ? `${this.type} ${data}` : `${this.type}(${data})`
  }
}

class AnyTypes extends TypeRegistry {
  override of(value: object): RegisteredType | undefined {
    return value instanceof Instance ? this.find(value.type) : undefined
  }

  override find(name: string): RegisteredType {
    return {
      name,
      is: (value) => value instanceof Instance && value.type === name,
      encode: (value) => (value as Instance).data,
      decode: (data) => new Instance(name, data),
    }
  }
}

export const ANY_TYPES: TypeRegistry = new AnyTypes()
